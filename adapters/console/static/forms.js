// Forms are sent by script, so that a refusal shows in place and what was typed or chosen stays.
import { refresh } from "./live.js";
import { updateHtml } from "./page.js";
import { request } from "./server.js";

const [TOAST_DURATION, TOAST_PER_CHARACTER] = [5000, 50]; // ms
const LEAVING_DURATION = 5000; // ms
const NO_ANSWER = "The server did not answer, so it is unknown whether this was done. Check before you send it again.";
const createElement = (tag, properties = {}) => Object.assign(document.createElement(tag), properties);

// Each message has its own line and time, so that the answers to two forms are both seen. A click dismisses one.
function showToast(message, lasting = false) {
  if (!message) return;
  const line = createElement("p", { textContent: message, onclick: () => line.remove() });
  document.getElementById("toast").append(line);
  if (!lasting) setTimeout(() => line.remove(), TOAST_DURATION + TOAST_PER_CHARACTER * message.length);
}

export function showPendingToast() {
  showToast(sessionStorage.getItem("toast") ?? "");
  sessionStorage.removeItem("toast");
}

function showRefusal(form, message) {
  if (form.closest("[data-live], .top, .simulated") || !form.isConnected) return showToast(message);
  const refusal = createElement("p", { className: "notice bad refusal", role: "alert", textContent: message });
  form.append(refusal);
  refusal.scrollIntoView({ block: "nearest" });
}

async function watchJob(form, answer) {
  const [label, bar, address] = [createElement("span"), createElement("progress", { ariaLabel: answer.title }), answer.job];
  const stop = createElement("button", { type: "button", textContent: "Stop", onclick: () => request(address, { method: "POST" }) });
  const box = form.appendChild(createElement("div", { className: "job" }));
  box.append(label, bar, stop);
  try {
    for (; answer.job; answer = await request(address)) {
      label.textContent = answer.stage ? `${answer.title}: ${answer.stage}` : answer.title;
      if (answer.share) bar.value = answer.share;
    }
    return answer;
  } finally {
    box.remove();
  }
}

// An answer must not cancel the reader's own move to another page. It only waits, since the move may be a download.
let leavingUntil = 0;
addEventListener("beforeunload", () => (leavingUntil = performance.now() + LEAVING_DURATION));

function applyAnswer(form, answer, target) {
  if (answer.refused) return showRefusal(form, answer.refused);
  if (answer.html !== undefined) return updateHtml(document.querySelector(target), answer.html);
  if (answer.go !== undefined) {
    sessionStorage.setItem("toast", answer.said ?? "");
    const go = () => (answer.go ? location.assign(answer.go) : location.reload());
    const wait = leavingUntil - performance.now();
    return wait > 0 ? setTimeout(go, wait) : go();
  }
  if (!("keep" in form.dataset)) form.reset();
  if (target) document.querySelector(target).replaceChildren();
  form.closest("dialog")?.close();
  showToast(answer.said);
  refresh();
}

// Closing a dialog does not stop what it has sent. By the time of the answer, the dialog may hold something else.
function reportAbandoned(title, answer) {
  const fault = answer.refused ?? (answer.html === undefined ? "" : "It needed confirming, and was not done.");
  showToast(`${title}, sent before you closed the dialog: ${fault || answer.said}`, true);
  refresh();
}

// A browser will not send a file that was saved again after it was chosen, and hears no refusal until all is sent.
async function checkFiles(form, body) {
  const files = [...body.values()].filter((value) => value instanceof File && value.name);
  if (files.reduce((sum, file) => sum + file.size, 0) > form.dataset.largest)
    return { refused: `The files may hold up to ${form.dataset.largest / 2 ** 20} MB together.` };
  for (const file of files)
    if (!(await file.slice(0, 1).text().then(() => true, () => false)))
      return { refused: `${file.name} has changed or gone since you chose it: choose it again.` };
}

function setBusy(form, busy) {
  form.ariaBusy = busy;
  for (const button of form.querySelectorAll("button:not([type=button])")) button.ariaDisabled = busy;
}

async function send(form, button, method, target) {
  const address = new URL(button?.getAttribute("formaction") ?? form.getAttribute("action") ?? "", location);
  const body = new FormData(form, button);
  if (method === "GET") address.search = new URLSearchParams(body);
  form.querySelector(".refusal")?.remove();
  setBusy(form, "true");
  form.sending = body;
  let answer;
  try {
    answer = (await checkFiles(form, body)) ?? (await request(address, method === "GET" ? {} : { method, body }));
    if (answer.job) answer = await watchJob(form, answer);
  } catch {
    answer = { refused: method === "GET" || "repeatable" in form.dataset ? "The server did not answer." : NO_ANSWER };
  }
  if (form.sending !== body) return reportAbandoned(form.closest("dialog").querySelector("h2")?.textContent ?? "The form", answer);
  form.sending = null;
  setBusy(form, null);
  applyAnswer(form, answer, target);
  if (form.changed) form.requestSubmit();
}

document.addEventListener("submit", (event) => {
  const [form, button] = [event.target, event.submitter];
  const method = (button?.getAttribute("formmethod") ?? form.getAttribute("method") ?? "get").toUpperCase();
  const target = button?.dataset.target ?? form.dataset.target;
  if (method !== "POST" && !target) return;
  event.preventDefault();
  form.changed = Boolean(form.ariaBusy) && form.matches("[data-auto~=input]");
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (!form.ariaBusy && (!question || confirm(question))) send(form, button, method, target);
});

// The form of a dialog that is closed, or opened anew, no longer waits for what it has sent.
export function abandon(dialog) {
  for (const form of dialog.querySelectorAll("form")) {
    form.sending = null;
    setBusy(form, null);
  }
}

document.addEventListener("close", ({ target }) => target.open || abandon(target), true);

// A field of type "number" would drop a decimal comma, and so read 8,5 as 85. A text field is checked like one instead.
function checkedNumber(field) {
  const { min, max, step } = field.dataset;
  const value = field.value.trim().replace(",", ".").replace(/\.$/, "");
  const number = Object.assign(document.createElement("input"), { type: "number", required: true, min, max, step, value });
  field.setCustomValidity(number.validationMessage);
  return number.value;
}

document.addEventListener("input", ({ target }) => {
  const value = target.dataset.step ? checkedNumber(target) : target.value;
  // A slider and the field that it mirrors follow each other.
  const mirrors = target.dataset.mirrors ?? (target.id && `[data-mirrors="#${CSS.escape(target.id)}"]`);
  const twin = mirrors && document.querySelector(mirrors);
  if (twin && value !== "") twin.value = value;
  if (twin && twin.dataset.step) checkedNumber(twin);
  if (target.form?.matches("[data-auto~=input]") && target.form.checkValidity()) target.form.requestSubmit();
});
