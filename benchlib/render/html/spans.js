// Reads back the lanes that data.py packed. The spans of a lane are in order and never overlap.

const kinds = new Map(); // Spans of one type, account and name share their `what`.

function whatOf(index) {
  if (!kinds.has(index)) {
    const [type, account, name, place] = data.table[index];
    kinds.set(index, { type, account, name, place });
  }
  return kinds.get(index);
}

function unpackLane(numbers) {
  const spans = [];
  let at = 0;
  let end = 0;
  const next = () => numbers[at++];
  while (at < numbers.length) {
    const start = end + next();
    end = start + next();
    const what = whatOf(next());
    if (what.type === "command") {
      const [delay, deviceNs, remarks] = [next(), end - start + next(), data.table[next()]];
      spans.push({ start, end, what, delay, deviceNs, remarks });
    } else if (what.type === "wait") {
      const blames = [];
      for (let left = next(); left; left--) {
        const [name, account, warmup] = data.table[next()];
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
