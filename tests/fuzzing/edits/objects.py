"""The edits for buffers, kernels, programs and queues that are made again and again."""

from tests.fuzzing.edits.piece import edit, new_buffer, queue_of, size_of
from tests.fuzzing.steps import upload

_REFILL = "(, and fill it with cl.enqueue_copy)?"


def _made_otherwise(piece, refills, buffer_of):
    def made(step):
        code = f"{step.assigns} = {buffer_of(step)}"
        if not (refills and step.host):
            return code
        return f"{code}; {upload(step.assigns, step.host).but(queue=queue_of(piece, step)).code}"

    return piece.keeping([], made)


@edit(f"make each once, before the loop{_REFILL}")
def make_once(piece, refills):
    def kept(step):
        return f"once({-1 if step.is_shared else step.key}, lambda: {new_buffer(size_of(step))})"

    return _made_otherwise(piece, refills, kept)


@edit(
    r"take each from a MemoryPool\(ImmediateAllocator\(queue\)\), of pyopencl.tools"
    f"(, with a pool for each queue)?{_REFILL}"
)
def use_a_pool(piece, for_each, refills):
    def pooled(step):
        queue = queue_of(piece, step)
        pool = f"once({queue if for_each else 0}, lambda: new_pool({queue}))"
        return f"{pool}.allocate({size_of(step)})"

    return _made_otherwise(piece, refills, pooled)


@edit(
    r"keep the kernel in a variable, as in \w+ = program.\w+ before the loop"
    "|keep one kernel for each (thread), as in a threading.local"
)
def keep_kernel(piece, for_each):
    def rewrite(step):
        kept = f"once(('bump', {step.thread if for_each else 0}), lambda: program.bump)"
        return step.but(function=kept) if step.function in ("program.bump", *names) else step

    names = [step.assigns for step in piece.steps.values()]
    return piece.edited(rewrite, lambda step: rewrite(step) if step.function in names else step)


@edit(
    "build each program once(?:, and keep its kernels|, and make its kernels once for each thread)?"
    "|make the queue once, and pass them on"
)
def set_up_once(piece):
    return piece.edited(lambda s: s.but(function=f"once({s.key}, lambda: {s.function})"))
