// Pages have no script of their own: attributes say what an element does.
// docs/development/architecture.md lists them.
import { abandon, showPendingToast } from "./forms.js";
import { follow } from "./live.js";
import { activate, labelCells } from "./page.js";

document.addEventListener("click", ({ target }) => {
  const opener = target.closest("[data-open]");
  if (opener) {
    const dialog = document.querySelector(opener.dataset.open);
    abandon(dialog);
    dialog.querySelector("form")?.reset();
    dialog.querySelector(".answer")?.replaceChildren();
    for (const [name, value] of Object.entries(JSON.parse(opener.dataset.fill ?? "{}")))
      for (const field of dialog.querySelectorAll(`[name="${name}"]`)) field.value = value;
    dialog.querySelector(".refusal")?.remove();
    dialog.showModal();
  }
  if (target.closest("[data-close]")) target.closest("dialog").close();
  if (target.closest("[data-print]")) print();
});

// Paper cannot be unfolded, and an auditor's copy needs the exact names.
addEventListener("beforeprint", () => document.querySelectorAll("details.technical.printed").forEach((details) => (details.open = true)));

showPendingToast();
labelCells(document);
activate(document);
document.querySelectorAll("[data-live]").forEach(follow);
