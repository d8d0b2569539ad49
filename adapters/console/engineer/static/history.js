// The trends of a kept history: zooming, and selecting a period with a pointer, a finger or the keyboard.
// The server draws them. Times are in ms since 1970 UTC, and places are shares of the plotting area's width.
import { request } from "../server.js";

const LEAST_DRAG = 6; // px
const KEY_STEP = 0.01;
const MINUTE = 60_000;
const MOVES = { earlier: [-0.5, 0.5], later: [0.5, 1.5], out: [-0.5, 1.5], in: [0.25, 0.75] }; // the new ends, as shares
const clamp = (share) => Math.min(Math.max(share, 0), 1);

class History {
  constructor(root) {
    const find = (selector) => root.querySelector(selector);
    Object.assign(this, { root, find, plot: find(".plot"), overlay: find(".overlay"), form: find(".selected") });
    this.period = Number(root.dataset.period);
    const digits = { year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit" };
    this.clock = new Intl.DateTimeFormat("sv-SE", { ...digits, timeZone: root.dataset.zone }); // writes ISO 8601
    this.listenToPointer();
    this.listenToKeys();
    root.addEventListener("click", ({ target }) => {
      if (target.dataset.zoom && this.knots) this.zoom(target.dataset.zoom);
      else if (target.dataset.zoom) this.draw();
      if ("cancel" in target.dataset) this.deselect();
    });
    const list = document.getElementById("left-out");
    list.addEventListener("click", (event) => {
      if (!event.target.matches("[data-show-period]")) return;
      event.preventDefault();
      const [start, end] = event.target.hash.slice(1).split(",").map(Number);
      this.draw(1.5 * start - 0.5 * end, 1.5 * end - 0.5 * start);
      root.scrollIntoView();
    });
    new MutationObserver(() => this.draw(...this.wanted)).observe(list, { childList: true, subtree: true, characterData: true });
    const inAddress = location.hash.slice(1).split(",").map(Number);
    this.draw(...(inAddress.length === 2 && inAddress.every(Number.isFinite) ? inAddress : []));
  }

  // Without ends, it draws the whole history. One request is under way at a time, and then the latest wish follows.
  async draw(...ends) {
    this.wanted = ends;
    if (this.plot.ariaBusy) return;
    this.plot.ariaBusy = "true";
    delete this.plot.dataset.drawn;
    const address = new URL(this.root.dataset.history, location);
    address.searchParams.set("width", this.plot.clientWidth);
    ends.forEach((time, side) => address.searchParams.set(side ? "end" : "start", Math.round(time)));
    const answer = await request(address).catch(() => ({ refused: "The server did not answer, so the trends are as they were." }));
    this.plot.ariaBusy = null;
    if (this.wanted !== ends) return this.draw(...this.wanted);
    Object.assign(this.find(".fault"), { hidden: !answer.refused, textContent: answer.refused ?? "" });
    if (!answer.refused) this.show(answer.html);
    this.plot.dataset.drawn = "";
  }

  show(html) {
    const { content } = Object.assign(document.createElement("template"), { innerHTML: html });
    for (const part of [".ruler", ".trends"]) this.find(part).replaceWith(content.querySelector(part));
    const { knots, whole } = this.find(".trends").dataset;
    this.knots = JSON.parse(knots);
    this.overlay.style.setProperty("--margin", this.find(".trends .chart").style.getPropertyValue("--margin"));
    const ends = [this.knots[0][1], this.knots.at(-1)[1]];
    const isWhole = JSON.parse(whole).every((time, side) => time === ends[side]);
    this.wanted = isWhole ? [] : ends;
    history.replaceState(null, "", isWhole ? location.pathname + location.search : `#${ends.map(Math.round)}`);
    this.deselect();
  }

  zoom(move) {
    if (move === "whole") return this.draw();
    if (move === "selection") return this.draw(...this.selected);
    const [start, end] = this.wanted.length ? this.wanted : [this.timeAt(0), this.timeAt(1)];
    // Where idle time is cut out, the middle of the picture need not be the middle of the period.
    if (move === "in" && !this.plot.ariaBusy) return this.draw(...MOVES.in.map((share) => this.timeAt(share)));
    this.draw(...MOVES[move].map((share) => start + share * (end - start)));
  }

  timeAt(share) {
    const after = Math.max(1, this.knots.findIndex(([place]) => place >= share));
    const [[left, start], [right, end]] = this.knots.slice(after - 1, after + 1);
    return start + ((end - start) * (share - left)) / (right - left);
  }

  point(share) {
    this.pointed = share;
    const cursor = this.find(".cursor");
    cursor.hidden = share === undefined;
    cursor.style.left = `${100 * share}%`;
    this.find(".pointed").value = cursor.hidden ? "" : this.clock.format(this.timeAt(share));
  }

  // The ends are widened to round times, by no more than about a pixel.
  select(one, other) {
    const [left, right] = [Math.min(one, other), Math.max(one, other)];
    const pixel = (this.timeAt(right) - this.timeAt(left)) / ((right - left) * this.overlay.clientWidth);
    const step = this.knots.length > 2 ? MINUTE : ([60, 15, 5, 1].map((n) => n * MINUTE).find((n) => n <= pixel) ?? (this.period < MINUTE / 2 ? 1000 : MINUTE));
    this.selected = [Math.floor(this.timeAt(left) / step) * step, Math.ceil(this.timeAt(right) / step) * step];
    const selection = Object.assign(this.find(".selection"), { hidden: false });
    Object.assign(selection.style, { left: `${100 * left}%`, width: `${100 * (right - left)}%` });
    [this.form.elements.start.value, this.form.elements.end.value] = this.selected.map((time) => new Date(time).toISOString());
    this.form.querySelector("output").value = this.selected.map((time) => this.clock.format(time)).join(" to ");
    this.form.querySelector(".refusal")?.remove();
    this.form.hidden = false;
  }

  deselect() {
    if (this.form.contains(document.activeElement)) this.plot.focus({ preventScroll: true });
    this.anchor = undefined;
    this.form.hidden = this.find(".selection").hidden = true;
  }

  listenToPointer() {
    let pressed;
    const shareOf = ({ clientX }) => clamp((clientX - this.overlay.getBoundingClientRect().left) / this.overlay.clientWidth);
    this.plot.addEventListener("pointerdown", (event) => {
      if (event.button === 0 && event.isPrimary && this.knots) pressed = { x: event.clientX, share: shareOf(event) };
    });
    this.plot.addEventListener("pointermove", (event) => {
      if (!this.knots) return;
      this.point(shareOf(event));
      if (!pressed || Math.abs(event.clientX - pressed.x) < LEAST_DRAG || shareOf(event) === pressed.share) return;
      pressed.dragged = true;
      this.plot.setPointerCapture(event.pointerId);
      this.select(pressed.share, shareOf(event));
    });
    document.addEventListener("pointerup", () => {
      if (pressed && !pressed.dragged) this.deselect();
      pressed = undefined;
    });
    this.plot.addEventListener("pointercancel", () => {
      if (pressed?.dragged) this.deselect(); // the finger was scrolling after all
      pressed = undefined;
    });
    this.plot.addEventListener("pointerleave", () => this.point(undefined));
  }

  listenToKeys() {
    this.root.addEventListener("keydown", ({ key }) => key === "Escape" && this.deselect());
    this.plot.addEventListener("keydown", (event) => {
      if (event.key === "Enter" && !this.form.hidden) return this.form.requestSubmit();
      const from = this.pointed ?? 0;
      const to = { ArrowLeft: from - KEY_STEP, ArrowRight: from + KEY_STEP, PageUp: from - 0.1, PageDown: from + 0.1, Home: 0, End: 1 }[event.key];
      if (to === undefined || !this.knots || event.altKey) return;
      event.preventDefault();
      this.find(".pointed").ariaLive = "polite";
      this.point(clamp(Math.round(to / KEY_STEP) * KEY_STEP));
      if (event.shiftKey && this.pointed !== (this.anchor ??= from)) this.select(this.anchor, this.pointed);
      else this.deselect();
    });
  }
}

for (const root of document.querySelectorAll("[data-history]")) new History(root);

// An evaluation or an adaptation is shown below the forms, where it would otherwise go unseen.
const outcome = document.getElementById("outcome");
new MutationObserver(() => outcome.scrollIntoView()).observe(outcome, { childList: true });
