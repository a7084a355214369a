const NO_ANSWER = "The service did not answer. Try again.";

/** The body is a file, a FormData or JSON. A refusal is thrown, with the API's `reason`. Unlike fetch, it has progress. */
export function post(url, body, { headers = {}, onProgress } = {}) {
  return new Promise((resolve, reject) => {
    const request = Object.assign(new XMLHttpRequest(), { responseType: "json" });
    const isJson = !(body instanceof Blob || body instanceof FormData);
    request.open("POST", url);
    if (isJson) request.setRequestHeader("Content-Type", "application/json");
    for (const [name, value] of Object.entries(headers)) request.setRequestHeader(name, value);
    if (onProgress) request.upload.onprogress = ({ loaded, total }) => onProgress(loaded / total);
    request.onerror = () => reject(new Error(NO_ANSWER));
    request.onload = () => {
      const { status, response } = request;
      if (status < 300) return resolve(response);
      const detail = status === 401 ? "You are signed out. Reload the page to sign in." : response?.detail;
      reject(Object.assign(new Error(detail ?? `The service answered ${status}.`), { reason: response?.reason }));
    };
    request.send(isJson ? JSON.stringify(body) : body);
  });
}
