const root = document.getElementById("api");

SwaggerUIBundle({
  domNode: root,
  url: root.dataset.schema,
  validatorUrl: null,
  requestInterceptor(request) {
    if (request.method && request.method !== "GET") request.headers["X-CSRFToken"] = root.dataset.csrf;
    return request;
  },
});
