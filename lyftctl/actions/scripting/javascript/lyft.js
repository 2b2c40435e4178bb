// Makes ctx.lyft. A reply is JSON after a mark: "=", "#" if it has big numbers, or "!" for an error.
(host, run) => {
  var strict, bigints;
  function $ask(name, ...values) {
    var write = JSON.stringify;
    for (var value of values) if (typeof value !== "string") write = strict ??= run(host("strict"));
    var reply = host(name, write(values));
    value = JSON.parse(reply.slice(1), reply[0] === "#" && (bigints ??= run(host("bigints"))));
    if (reply[0] === "!") throw Error(value);
    return value;
  }
  // The host lists each function as the name to ask for. It is bound on first use.
  var lazy = { get: (all, key) => typeof all[key] === "string" ? all[key] = $ask.bind(0, all[key]) : all[key] };
  var names = JSON.parse(host("names"));
  names.store = new Proxy(names.store, lazy);
  return new Proxy(names, lazy);
}
