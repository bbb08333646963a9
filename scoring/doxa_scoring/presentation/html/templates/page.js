"use strict";
document.body.classList.add("scripted");

const SVG_STYLES = ["fill", "fill-opacity", "stroke", "stroke-width", "stroke-opacity", "stroke-linecap",
  "font-size", "font-weight", "text-anchor"];

function createSvgElement(name, attributes, text = "") {
  const element = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) element.setAttribute(key, value);
  element.textContent = text;
  return element;
}

// Returns a standalone SVG document: the chart with its title, legend, source and inlined styles.
function serializeFigure(figure) {
  const chart = figure.querySelector(".chart"), copy = chart.cloneNode(true);
  const copies = copy.querySelectorAll("*");
  chart.querySelectorAll("*").forEach((original, index) => {
    const style = getComputedStyle(original);
    for (const name of SVG_STYLES) copies[index].setAttribute(name, style.getPropertyValue(name));
  });
  const { color, backgroundColor, fontFamily } = getComputedStyle(figure);
  const svg = createSvgElement("svg", { width: 640, fill: color, "font-family": fontFamily });
  svg.append(createSvgElement("rect", { width: "100%", height: "100%", fill: backgroundColor }));
  let y = 10;
  const appendText = (text, style) => svg.append(createSvgElement("text", { x: 20, y: y += 20, ...style }, text));
  for (const line of figure.querySelector("h3").textContent.match(/\S.{0,71}(?=\s|$)|\S{72}/g) ?? []) {
    appendText(line, { "font-size": 15, "font-weight": 700 });
  }
  const legend = (figure.matches(".question") ? figure.closest("section") : figure);
  for (const key of legend.querySelectorAll(".legend span")) {
    appendText(`■ ${key.textContent}`, { "font-size": 12, fill: getComputedStyle(key, "::before").backgroundColor });
  }
  for (const [key, value] of Object.entries({ x: 20, y: y + 12, width: 600, overflow: "visible" })) {
    copy.setAttribute(key, value);
  }
  svg.append(copy);
  y += chart.height.baseVal.value + 14;
  appendText(figure.closest("[data-source]").dataset.source, { "font-size": 11, opacity: 0.7 });
  svg.setAttribute("height", y + 14);
  svg.setAttribute("viewBox", `0 0 640 ${y + 14}`);
  // These control characters are invalid in XML.
  return new XMLSerializer().serializeToString(svg).replace(/[\0-\b\v\f\x0e-\x1f]/g, "\ufffd");
}

function saveFigure(figure) {
  const link = document.createElement("a");
  const name = figure.querySelector("figcaption > :first-child").textContent;
  link.download = `${name.toLowerCase().match(/[\p{L}\p{N}]+/gu)?.join("-") ?? "figure"}.svg`;
  link.href = URL.createObjectURL(new Blob([serializeFigure(figure)], { type: "image/svg+xml" }));
  link.click();
}

function showQuestions(query = "") {
  document.querySelector(".questions").classList.add("all");
  document.querySelector(".show-all")?.remove();
  for (const card of document.querySelectorAll(".question")) {
    const text = ["code", "h3"].map((part) => card.querySelector(part).textContent).join(" ");
    card.hidden = !text.toLowerCase().includes(query.trim().toLowerCase());
  }
}

async function copyText(button) {
  const source = document.getElementById(button.dataset.copy);
  getSelection().selectAllChildren(source);
  await navigator.clipboard?.writeText(source.innerText);
}

const sessionChannel = new BroadcastChannel("doxa-session");

function reloadPage() {
  if (location.pathname === "/sign-in") location.replace("/");
  else location.reload();
}

async function changeSession(method, token) {
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const response = await fetch("/session", { method, headers }).catch(() => null);
  if (!response?.ok) return document.getElementById("invalid-token")?.removeAttribute("hidden");
  sessionChannel.postMessage("changed");
  reloadPage();
}

document.addEventListener("click", ({ target }) => {
  if (target.matches(".save")) saveFigure(target.closest("figure"));
  if (target.matches(".show-all")) showQuestions();
  if (target.matches(".copy")) copyText(target);
  if (target.matches(".sign-out")) changeSession("DELETE");
});
document.addEventListener("input", ({ target }) => target.matches(".find") && showQuestions(target.value));

const signIn = document.getElementById("sign-in");
signIn?.addEventListener("submit", (event) => {
  event.preventDefault();
  changeSession("POST", signIn.querySelector("input").value.trim());
});
// A link carries its token after the #, which is never sent or logged.
if (signIn && location.pathname === "/sign-in" && location.hash) changeSession("POST", location.hash.slice(1));

async function fetchPage(url) {
  const response = await fetch(url);
  if (!response.ok) throw new Error(response.statusText);
  return new DOMParser().parseFromString(await response.text(), "text/html");
}

// Identifies a <details> in any version of a report, where the questions change order.
function getDetailsKey(details) {
  return [details.closest("figure")?.querySelector("code"), details.querySelector("summary")]
    .map((label) => label?.textContent).join();
}

// Keeps what the reader has searched for, opened and scrolled to.
function replaceReport(report, freshReport) {
  const search = report.querySelector(".find"), hadFocus = search === document.activeElement;
  const showsAll = report.querySelector(".questions.all"), scrollOffset = scrollY;
  const openKeys = new Set([...report.querySelectorAll("details[open]")].map(getDetailsKey));
  report.replaceWith(freshReport);
  for (const details of freshReport.querySelectorAll("details")) details.open = openKeys.has(getDetailsKey(details));
  const freshSearch = freshReport.querySelector(".find");
  if (showsAll && freshSearch) showQuestions(freshSearch.value = search.value);
  if (hadFocus) freshSearch?.focus({ preventScroll: true });
  scrollTo({ top: scrollOffset, behavior: "instant" });
}

// While a run is running, a report that is being read stays, marked as incomplete. In any other
// case the header and the report change together.
async function refreshPage(live) {
  const freshLive = (await fetchPage(live.dataset.url)).getElementById("live");
  const report = document.getElementById("report"), { version, status } = freshLive.dataset;
  const isStale = report && (report.dataset.version !== version || report.dataset.status !== status);
  const isBeingRead = scrollY > 400 || report?.querySelector("details[open], .questions.all");
  if (isStale && !(isBeingRead && status === "running" && report.dataset.status === "running")) {
    const page = await fetchPage(location.href);
    live.replaceWith(page.getElementById("live"));
    replaceReport(report, page.getElementById("report"));
  } else if (freshLive.innerHTML !== live.innerHTML) live.replaceWith(freshLive);
}

// A page that was made for another access level is cleared and loaded again.
async function checkSession() {
  const { is_signed_in: isSignedIn } = await (await fetch("/session")).json();
  if (isSignedIn === Boolean(document.querySelector(".sign-out"))) return true;
  document.querySelector("main").replaceChildren();
  reloadPage();
  return false;
}

async function pollServer() {
  const live = document.getElementById("live");
  if (await checkSession() && live && !document.hidden) await refreshPage(live);
}

async function runPollLoop() {
  const offlineNotice = document.getElementById("offline");
  await pollServer().then(() => offlineNotice.hidden = true, () => offlineNotice.hidden = false);
  setTimeout(runPollLoop, 1500);
}

if (document.getElementById("offline")) {
  // A hidden tab's timers can be a minute late.
  sessionChannel.addEventListener("message", checkSession);
  document.addEventListener("visibilitychange", () => document.hidden || checkSession());
  setTimeout(runPollLoop, 1500);
}
