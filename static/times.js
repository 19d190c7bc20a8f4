// Times in the viewer's zone. A phone's clock may be wrong, so "ago" and "left" count from the server's.
let skew = 0;

export function setClock(serverDate) {
  const difference = Date.parse(serverDate) - Date.now();
  skew = Math.abs(difference) > 5000 ? difference : 0;
}

const format = (options) => new Intl.DateTimeFormat(undefined, options).format;
const full = format({ dateStyle: "medium", timeStyle: "long" });
const today = format({ timeStyle: "medium" });
const thisYear = format({ day: "numeric", month: "short", hour: "numeric", minute: "2-digit" });
const longAgo = format({ dateStyle: "medium", timeStyle: "short" });

function span(seconds) {
  const minutes = Math.floor(seconds / 60);
  const hours = Math.floor(minutes / 60);
  if (minutes < 1) return `${Math.floor(seconds)} s`;
  if (hours < 1) return `${minutes} min`;
  if (hours < 6 && minutes % 60) return `${hours} h ${minutes % 60} min`;
  return hours < 48 ? `${hours} h` : `${Math.floor(hours / 24)} days`;
}

function describe(at, style) {
  const now = new Date(Date.now() + skew);
  const ahead = (at - now) / 1000;
  if (style === "full") return full(at);
  if (style === "deadline") return ahead >= 0 ? `${span(ahead)} left` : `${span(-ahead)} overdue`;
  if (style === "relative") {
    if (ahead >= 1) return `in ${span(ahead)}`;
    return ahead > -5 ? "just now" : `${span(-ahead)} ago`;
  }
  if (at.toDateString() === now.toDateString()) return today(at);
  return at.getFullYear() === now.getFullYear() ? thisYear(at) : longAgo(at);
}

export function showTimes(root) {
  for (const time of root.querySelectorAll("time[data-style]")) {
    const at = new Date(time.dateTime);
    const text = describe(at, time.dataset.style);
    if (time.textContent !== text) time.textContent = text;
    time.title ||= full(at);
    if (time.dataset.style === "deadline") time.classList.toggle("overdue", text.endsWith("overdue"));
  }
}
