// Start Swagger UI. Its validator is another site, so it stays off.
// It shows a reply only once that has ended, so a stream cannot be tried here.
const withoutStreams = () => ({
  statePlugins: {
    spec: { wrapSelectors: { allowTryItOutFor: () => (_, path) => !path.endsWith("/stream") } },
  },
});

SwaggerUIBundle({
  url: "openapi.json",
  dom_id: "#viewer",
  deepLinking: true,
  validatorUrl: null,
  syntaxHighlight: false, // Colouring a reply as large as a cascade stops the page for seconds.
  plugins: [withoutStreams],
});
