// Dropping files anywhere on the page, sending only what was corrected, and copying a token.
const dropZone = () => document.querySelector(".drop-zone");
const carriesFiles = (event) => dropZone() && event.dataTransfer.types.includes("Files");
const isReady = () => !dropZone().closest("form").ariaBusy;

document.addEventListener("dragover", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault(); // or the browser would leave the page to show the file
  event.dataTransfer.dropEffect = isReady() ? "copy" : "none";
  dropZone().classList.toggle("over", isReady());
});

document.addEventListener("dragleave", (event) => event.relatedTarget || dropZone()?.classList.remove("over"));

document.addEventListener("drop", (event) => {
  if (!carriesFiles(event)) return;
  event.preventDefault();
  dropZone().classList.remove("over");
  if (!isReady()) return;
  const input = dropZone().querySelector("input");
  input.files = event.dataTransfer.files;
  input.form.requestSubmit();
});

// Adding or removing a file reloads the page, and a name that was typed before that is carried over.
const nameField = document.querySelector("[data-remember]");
if (nameField) {
  nameField.value = sessionStorage.getItem(location.pathname) ?? nameField.value;
  nameField.addEventListener("input", () => sessionStorage.setItem(location.pathname, nameField.value));
}

// A historian's export can have more columns than a form may have fields.
document.addEventListener("formdata", ({ target, formData }) => {
  for (const field of target.querySelectorAll("[data-was]")) if (field.value === field.dataset.was) formData.delete(field.name);
}, true);

// A guess that was corrected is no longer marked, and a threshold is in the unit of its signal.
document.addEventListener("input", ({ target }) => {
  if (target.dataset.was !== undefined) target.parentElement.classList.toggle("corrected", target.value !== target.dataset.was);
  if (target.matches("[data-fill-units]")) fillUnits(target);
  if (target.name === "running") showRunning(target);
});

// A server often keeps UTC, while the person at the browser is at the plant.
for (const button of document.querySelectorAll("[data-browser-zone]")) {
  const select = button.form.elements.timezone;
  const option = [...select.options].find(({ value }) => value === Intl.DateTimeFormat().resolvedOptions().timeZone);
  if (!option || option.selected || option.value === "UTC") continue;
  Object.assign(button, { hidden: false, textContent: `Take ${option.text}, as in this browser` });
  button.addEventListener("click", () => {
    option.selected = button.hidden = true;
    select.focus();
  });
}

function fillUnits(choice) {
  for (const select of document.querySelectorAll("select[name^='unit:'][data-was=one][data-role=sensor]")) {
    if (select.value !== (choice.filled ?? "one")) continue;
    select.value = choice.value || "one";
    select.dispatchEvent(new Event("input", { bubbles: true }));
  }
  choice.filled = choice.value || "one";
}

function showRunning(select) {
  const { unit = "", seen = "" } = select.selectedOptions[0].dataset;
  for (const part of document.querySelectorAll(".if-running")) part.hidden = !select.value;
  document.getElementById("running-unit").textContent = unit;
  document.getElementById("running-seen").textContent = seen;
}

document.querySelectorAll("select[name=running]").forEach(showRunning);

document.addEventListener("click", async ({ target }) => {
  if (!target.dataset.copy) return;
  await navigator.clipboard.writeText(document.querySelector(target.dataset.copy).textContent);
  target.textContent = "Copied";
});

// On a phone the estimate is far above the form from which it comes.
document.addEventListener("submit", ({ submitter }) => {
  if (submitter?.dataset.show) document.querySelector(submitter.dataset.show).scrollIntoView({ block: "nearest", behavior: "smooth" });
});
