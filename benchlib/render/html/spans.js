// Reads back the lanes that spans.py packed. The spans of a lane are in order and never overlap.

// Spans share their `what`, which is one of these.
const kinds = data.timeline.kinds.map(([type, account, name, at, bound, critical, called]) => {
  return { type, account, name, at, bound, critical, called };
});

const remarks = data.timeline.remarks.map(([text, sizes, program]) => ({ text, sizes, program }));

const DIGIT_BASE = data.timeline.digits.length / 2;
const digitValues = new Uint8Array(128);
for (const [value, digit] of [...data.timeline.digits].entries()) {
  digitValues[digit.charCodeAt(0)] = value;
}

function unpackLane(text) {
  let position = 0;
  // With arithmetic, since bit operations would cut a time to 32 bits.
  const next = () => {
    let [number, weight, digit] = [0, 1, 0];
    if (text[position] === "!") [position, weight] = [position + 1, -1];
    do {
      digit = digitValues[text.charCodeAt(position++)];
      number += weight * (digit % DIGIT_BASE);
      weight *= DIGIT_BASE;
    } while (digit >= DIGIT_BASE);
    return number;
  };

  const spans = [];
  let end = 0;
  while (position < text.length) {
    const start = end + next();
    end = start + next();
    const what = kinds[next()];
    if (what.type === "command") {
      const delay = next();
      const deviceNs = end - start + next();
      spans.push({ start, end, what, delay, deviceNs, remarks: remarks[next()] });
    } else if (what.type === "wait") {
      const blames = [];
      for (let left = next(); left; left--) {
        const [name, account, warmup] = data.timeline.causes[next()];
        blames.push({ name, account, warmup, ns: next() });
      }
      spans.push({ start, end, what, blames });
    } else {
      spans.push({ start, end, what });
    }
  }
  return spans;
}

// The index of the first span that ends at or after this time.
function firstReaching(spans, time) {
  let [low, high] = [0, spans.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (spans[middle].end < time) low = middle + 1;
    else high = middle;
  }
  return low;
}

const distance = (span, time) => Math.max(span.start - time, time - span.end, 0);

function nearest(spans, time) {
  const index = firstReaching(spans, time);
  const [before, after] = [spans[index - 1], spans[index]];
  return !after || (before && distance(before, time) < distance(after, time)) ? before : after;
}
