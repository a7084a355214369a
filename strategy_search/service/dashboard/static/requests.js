export async function post(url, body, headers = {}) {
  const isFile = body instanceof Blob;
  const response = await fetch(url, {
    method: "POST",
    body: isFile ? body : JSON.stringify(body),
    headers: { "Content-Type": isFile ? "application/octet-stream" : "application/json", ...headers },
  }).catch(() => {
    throw new Error("The service did not answer. Try again.");
  });
  const answer = await response.json().catch(() => ({}));
  if (response.ok) return answer;
  if (response.status === 401) throw new Error("You are signed out. Reload the page to sign in.");
  throw new Error(answer.detail ?? `The service answered ${response.status}.`);
}

/** Does a form's work once at a time, and shows in the form what went wrong. */
export async function submitting(form, work) {
  if (form.ariaBusy === "true") return;
  const error = form.querySelector(".error");
  error.hidden = true;
  form.ariaBusy = "true";
  try {
    await work();
  } catch (problem) {
    error.textContent = problem.message;
    error.hidden = false;
  } finally {
    form.ariaBusy = null;
  }
}

export function filledFields(form) {
  return Object.fromEntries([...new FormData(form)].filter(([, value]) => typeof value === "string" && value));
}
