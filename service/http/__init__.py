"""The web stack. Nothing else in the service imports FastAPI, Starlette or uvicorn."""
