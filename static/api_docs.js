const root = document.getElementById("api");

SwaggerUIBundle({
  domNode: root,
  url: root.dataset.schema,
  // So long a list is drawn only where it is in view, so the browser cannot search it.
  filter: true,
  validatorUrl: null,
  requestInterceptor(request) {
    if (request.method && request.method !== "GET") request.headers["X-CSRFToken"] = root.dataset.csrf;
    return request;
  },
});
