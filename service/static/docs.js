// Start Swagger UI. Its validator is another site, so it stays off.
SwaggerUIBundle({ url: "openapi.json", dom_id: "#viewer", deepLinking: true, validatorUrl: null });
