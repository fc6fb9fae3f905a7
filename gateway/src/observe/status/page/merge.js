// Adds up what the replicas say.

export const WORST_FIRST = ["breaker_open", "failing", "unsteady", "healthy", "idle"];

const add = (all) => all.flatMap((counts) => Object.entries(counts ?? {})).reduce((total, [key, count]) => ({ ...total, [key]: (total[key] ?? 0) + count }), {});

/** The replicas in what `dashboard` sends, each with its `state` and its last reading. */
export function replicasOf({ replicas, ended }) {
  const state = ({ ending, problem, reading }) => (problem ? (ending ? "ended" : "missing") : reading ? "answering" : "connecting");
  return [
    ...Object.entries(replicas).map(([name, one]) => ({ name, state: state(one), problem: one.problem, ...one.reading })),
    ...ended.map(([name, reading]) => ({ name, state: "ended", ...reading })).reverse(),
  ];
}

/** The one whose configuration is shown: that of the most replicas, and among equals the most up to date. */
export function leadOf(replicas) {
  const read = replicas.filter(({ activity }) => activity);
  const votes = ({ activity }) => read.filter((other) => other.state === "answering" && other.activity.hash === activity.hash).length;
  const isBehind = ({ activity }) => activity.failingReloads.includes("configuration");
  return read.sort((a, b) => votes(b) - votes(a) || isBehind(a) - isBehind(b) || b.activity.started - a.activity.started)[0];
}

/** Counts and decisions are those of all replicas that were ever read, and health is that of those that answer. */
export function merge(replicas) {
  const lead = leadOf(replicas);
  const { configuration, activity } = lead ?? { configuration: { backends: [], routes: [] }, activity: {} };
  const read = replicas.filter((one) => one.activity).map(indexed);
  const backends = new Map(configuration.backends.map((settings) => [settings.name, backend(settings, read, activity)]));
  const waived = (name) => read.reduce((total, one) => total + (one.waived.get(name) ?? 0), 0);
  return {
    now: activity.now,
    reviews: add(read.map((one) => one.activity.reviews)),
    backends: [...backends.values()],
    routes: configuration.routes.map((settings) => route(settings, backends, read)),
    exceptions: (configuration.exceptions ?? []).map((settings) => ({ ...settings, waived: waived(settings.name) })),
    decisions: read.flatMap(({ name, activity }) => activity.decisions.map((one) => ({ ...one, replica: name }))).sort((a, b) => b.arrived - a.arrived),
  };
}

function indexed(replica) {
  const { configuration, activity } = replica;
  return {
    ...replica,
    backends: new Map(configuration.backends.map(({ name }, index) => [name, activity.backends[index]])),
    actions: new Map(configuration.routes.map(({ name, action }) => [name, action])),
    waived: new Map((configuration.exceptions ?? []).map(({ name }, index) => [name, activity.waived[index]])),
    wouldDeny: new Map(Object.entries(activity.wouldDeny)),
  };
}

function backend(settings, replicas, { overrides = [] }) {
  const of = (some) => some.map((one) => one.backends.get(settings.name)).filter(Boolean);
  const [all, live] = [of(replicas), of(replicas.filter(({ state }) => state === "answering"))];
  const total = (some, key) => some.reduce((sum, one) => sum + one[key], 0);
  const latest = (key) => Math.max(0, ...all.map((one) => one[key] ?? 0));
  const worst = live.toSorted((a, b) => WORST_FIRST.indexOf(health(a)) - WORST_FIRST.indexOf(health(b)))[0];
  return {
    ...settings,
    ...Object.fromEntries(["effects", "failures", "cache", "comparisons"].map((key) => [key, add(all.map((one) => one[key]))])),
    warnings: total(all, "warnings"),
    inFlight: total(live, "inFlight"),
    waiting: total(live, "waiting"),
    lastFailedClosed: latest("lastFailedClosed"),
    lastFailedOpen: latest("lastFailedOpen"),
    health: worst ? health(worst) : "unknown",
    latencies: live.flatMap(({ samples }) => samples.map(([elapsed]) => elapsed)).sort((a, b) => a - b),
    samples: worst?.samples ?? [],
    overridden: overrides.some((one) => one.backend === settings.name),
    routes: [],
  };
}

function health({ breakerOpen, samples, outcomes = samples.slice(-20).map(([, failed]) => failed) }) {
  const last = outcomes.slice(-5);
  if (breakerOpen) return "breaker_open";
  if (last.length === 0) return "idle";
  if (2 * last.filter(Boolean).length > last.length) return "failing";
  return outcomes.includes(true) ? "unsteady" : "healthy";
}

function route(settings, backends, replicas) {
  const { name, action } = settings;
  // What a replica found before the route went to Deny is settled.
  const alike = replicas.filter(({ actions }) => (actions.get(name) === "Deny") === (action === "Deny"));
  const effectsOn = (replica, to) => replica.backends.get(to)?.routes.find(([from]) => from === name)?.[1];
  const links = [...new Set(settings.backends)].map((to) => {
    backends.get(to).routes.push(settings);
    return { backend: backends.get(to), effects: add(alike.map((one) => effectsOn(one, to))) };
  });
  const lists = alike.map((one) => one.wouldDeny.get(name) ?? { objections: [] });
  return {
    ...settings,
    links,
    effects: add(links.map(({ effects }) => effects)),
    objections: lists.flatMap(({ objections }) => objections).filter((one) => settings.backends.includes(one.backend)),
    isCut: lists.some(({ cut }) => cut),
  };
}
