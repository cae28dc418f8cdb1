"""Routes for probes, scrapers and operators."""

import asyncio

from fastapi import APIRouter, Response
from fastapi.responses import PlainTextResponse

from jointrank.answers import Readiness, SelfTest
from jointrank.service.http.routes.common import Call
from jointrank.service.live.runtime import Runtime
from jointrank.service.selftest import run_selftest

router = APIRouter(tags=["operations"])

_PROMETHEUS_TEXT = "text/plain; version=0.0.4; charset=utf-8"


@router.head("/healthz", include_in_schema=False)
@router.get("/healthz", summary="The process lives")
async def healthz() -> dict[str, bool]:
    return {"ok": True}


@router.head("/readyz", include_in_schema=False)
@router.get("/readyz", summary="Boards are loaded and warm", responses={503: {"model": Readiness}})
async def readyz(call: Call, response: Response) -> Readiness:
    """Gives 200 once the server is ready, and still, with `degraded`, after its GPU has failed."""
    readiness = call.service.readiness()
    if not readiness.ready:
        response.status_code, response.headers["retry-after"] = 503, "1"
    return readiness


@router.get("/metrics", summary="Prometheus metrics", response_class=PlainTextResponse)
async def metrics(call: Call) -> Response:
    return Response(await call.service.scrape(), media_type=_PROMETHEUS_TEXT)


@router.get("/v1/selftest", summary="Compare the engines", responses={503: {"model": SelfTest}})
async def selftest(call: Call, response: Response) -> SelfTest:
    """Gives 200 only if at least two independent implementations ran and all their hashes agree."""
    state = call.request.app.state
    with call.runtime.queues.common.selftest:
        # Callers that arrive during a run share it.
        if getattr(state, "selftest", None) is None or state.selftest.done():
            state.selftest = asyncio.create_task(_selftest(call.runtime))
        report: SelfTest = await asyncio.shield(state.selftest)
    if not report.ok:
        response.status_code = 503
    return report


async def _selftest(runtime: Runtime) -> SelfTest:
    """Run the self-test, and retire the GPU if any check fails."""
    engines, gpu = runtime.engines, runtime.engines.gpu
    chosen = [gpu, engines.cpu] if gpu else [engines.cpu]
    report = await runtime.queues.selftest.run(run_selftest, chosen)
    if failed := next((check for check in report.checks if not check.ok), None):
        what = f"the self-test, at {failed.name}: {failed.detail}"
        if all(failed.hashes.values()):
            engines.mismatch(what)
        else:
            engines.fail(f"it failed {what}")
    return report
