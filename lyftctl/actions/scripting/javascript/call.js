// Gives true for the event itself, false for no result, null for a drop, and any other result in a box.
(host, bindings) => {
  "use strict";
  var run = eval, lyft, returned, ctx = Object.freeze({
    bindings: Object.freeze(bindings),
    get lyft() { return lyft ??= run(host("lyft"))(host, run); },
  });
  delete globalThis.$host, delete globalThis.queueMicrotask;
  // Otherwise a function in a result would vanish. A null has the result checked.
  Function.prototype.toJSON = () => returned;
  return function $call(entry, event) {
    returned = void 0;
    var result = entry(event, ctx);
    returned = null;
    return result === event || (result === null ? null : result !== void 0 && [result]);
  };
}
