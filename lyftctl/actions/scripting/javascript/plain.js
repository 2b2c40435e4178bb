// JSON.stringify for plain data, quick to compile. It throws on anything else, which is left to strict.js.
(result) => JSON.stringify(result, function (key, value) {
  if (typeof value === "object" ? value ? value.constructor === Object || Array.isArray(value) : this[key] === null
    : typeof value !== "number" || value - value === 0) return value;
  throw 0;
})
