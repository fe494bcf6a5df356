// Talking to the server from a page.

const csrf = document.querySelector("meta[name=csrf]").content;

// XMLHttpRequest and not fetch, which can't report an upload's progress.
export function send(method, url, body, { onProgress, signal } = {}) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open(method, url);
    request.responseType = "json";
    request.setRequestHeader("X-CSRF-Token", csrf);
    if (onProgress) request.upload.onprogress = (event) => onProgress(event.loaded / event.total);
    signal?.addEventListener("abort", () => request.abort());
    const fail = (message) => reject(Object.assign(new Error(message), { status: request.status, code: request.response?.code }));
    request.onabort = () => fail("Stopped. Nothing was changed.");
    request.onerror = () => fail("The server can't be reached. Try again.");
    request.onload = () => {
      // What was typed is in its draft, and signing in leads back here.
      if (request.status === 401) location.assign(`/login?${new URLSearchParams({ next: location.pathname + location.search })}`);
      else if (request.status < 400 && request.response) resolve(request.response);
      else fail(request.response?.detail ?? `The server answered ${request.status}.`);
    };
    request.send(body);
  });
}

// Resolves with the job once it has ended. A job outlives a restart of the server, so this does too.
export async function follow(jobId, onProgress) {
  for (;;) {
    try {
      const job = await send("GET", `/jobs/${jobId}/state`);
      if (!["queued", "running"].includes(job.status)) return job;
      await onProgress(job.progress, job.result);
    } catch (error) {
      if (error.status && error.status < 500 && error.status !== 429) throw error;
      await new Promise((resolve) => setTimeout(resolve, 1000));
    }
  }
}
