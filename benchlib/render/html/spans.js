// Reads back the timeline of spans.py. The spans of a lane are in order and never overlap.

let kinds = []; // Spans share their `what`, which is one of these.

async function inflated(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length).map((_, at) => text.charCodeAt(at));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

function unpackLane(packed) {
  let end = 0;
  return packed.map(([gap, length, kind, ...more]) => {
    const [start, what] = [end + gap, kinds[kind]];
    end = start + length;
    if (what.type === "command") {
      return { start, end, what, delay: more[0], deviceNs: length + more[1] };
    }
    const blames = more.map(([name, account, warmup, ns]) => ({ name, account, warmup, ns }));
    return { start, end, what, blames };
  });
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
