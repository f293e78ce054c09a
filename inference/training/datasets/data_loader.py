"""Assemble batches of samples, in this process or, to keep a GPU busy, in several."""

import gc
import mmap
import multiprocessing
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import ProcessPoolExecutor
from itertools import islice
from math import prod

import numpy as np

type Sample = tuple[np.ndarray, np.ndarray]  # an image and its target, or a batch of each
type SampleGenerator = Callable[[np.random.Generator], Iterator[Sample]]

_worker_state: tuple[Iterator[Sample], list[np.ndarray]]


def iterate_batches(generate_samples: SampleGenerator, batch_size: int, process_count: int) -> Generator[Sample]:
    """Yield batches indefinitely.

    Worker processes write into shared memory. Keras's PyDataset pickles each batch through a pipe instead, which
    costs the training process ten times the CPU time: 24 ms against 2.4 ms for 512 crops.
    """
    samples = generate_samples(np.random.default_rng(0))
    while process_count < 2:
        images, targets = zip(*islice(samples, batch_size), strict=True)
        yield np.array(images), np.array(targets)
    slot_count = 2 * process_count
    buffers = [_allocate_shared_array((slot_count, batch_size, *array.shape), array.dtype) for array in next(samples)]
    context = multiprocessing.get_context("fork")  # the workers share the decoded photos and the anonymous mappings
    with ProcessPoolExecutor(process_count, context, _initialize_worker, (generate_samples, buffers)) as pool:
        pending = deque(pool.submit(_fill_slot, slot) for slot in range(slot_count))
        while True:
            slot = pending.popleft().result()
            batch = buffers[0][slot].copy(), buffers[1][slot].copy()
            pending.append(pool.submit(_fill_slot, slot))
            yield batch


def _allocate_shared_array(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    return np.frombuffer(mmap.mmap(-1, prod(shape) * dtype.itemsize), dtype).reshape(shape)


def _initialize_worker(generate_samples: SampleGenerator, buffers: list[np.ndarray]) -> None:
    global _worker_state
    gc.freeze()  # inherited objects may hold GPU memory, which only the parent may free
    _worker_state = generate_samples(np.random.default_rng()), buffers


def _fill_slot(slot: int) -> int:
    samples, (images, targets) = _worker_state
    for index in range(images.shape[1]):
        images[slot, index], targets[slot, index] = next(samples)
    return slot
