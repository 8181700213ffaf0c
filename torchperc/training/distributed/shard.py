"""A rank's own rows of a loader that all the ranks hold, for parameter mixing."""

import numpy as np

from torchperc.kernels.order import FIXED, IID, PERMUTE, SHUFFLE, draw, whole_epoch
from torchperc.sampling import Loader, OrderSampler
from torchperc.training.data import Examples
from torchperc.training.job import Job
from torchperc.training.order import Order
from torchperc.training.team import Team


class _ShardSampler(OrderSampler):
    """Visits a fixed random share of the rows, in the order that the whole loader asks for.

    Dealing at random gives every rank every class, however the rows are stored.
    """

    def __init__(self, whole: OrderSampler, team: Team) -> None:
        rows = len(whole.t)
        dealt = whole_epoch(rows, SHUFFLE, whole.seed, -1)  # an epoch that no run uses
        own = np.zeros(rows, bool)
        own[dealt[team.share(rows)]] = True
        self._rows = whole.indices(0)[own] if whole.kind == FIXED else np.flatnonzero(own)
        self._rows = self._rows.astype(np.int32)
        super().__init__(whole.t[: len(self._rows)], 1, whole.order, whole.seed ^ team.rank << 32)

    def indices(self, epoch: int) -> np.ndarray:
        self.fill(order := np.empty_like(self._rows), epoch)
        return order

    def fill(self, order: np.ndarray, epoch: int) -> None:
        """Write an epoch's rows. Shuffling them in place costs a fraction of looking them up."""
        if self.kind == IID:
            self._rows.take(whole_epoch(len(order), IID, self.seed, epoch), out=order)
        else:
            order[:] = self._rows
        if self.kind == SHUFFLE:
            draw(order, PERMUTE, self.seed, epoch, 0, len(order))


class _ShardOrder(Order):
    fixed = whole = False
    one_epoch_at_a_time = True

    def __init__(self, sampler: _ShardSampler) -> None:
        self._sampler = sampler
        self.name, self.batch_size, self.length = sampler.order, 1, len(sampler.t)

    def new_buffer(self) -> np.ndarray:
        return np.zeros(self.length, np.int32)

    def prepare(self, buffer: np.ndarray) -> None:
        self._sampler.fill(buffer, self._sampler.epoch)

    def passed(self, epochs: int) -> None:
        self._sampler.epoch += epochs


def own_job(job: Job) -> Job:
    """Return the job that this rank does by itself between two mixes."""
    loader = job.training.loader
    if not isinstance(loader, Loader):
        return job.part(job.training, job.loader_order)
    if len(loader.dataset) < job.team.size:
        raise ValueError(f"{job.team.size} ranks cannot share {len(loader.dataset)} rows")
    sampler = _ShardSampler(loader.batch_sampler, job.team)
    shard = Examples(Loader(loader.dataset, sampler), job.training.rows)
    return job.part(shard, _ShardOrder(sampler))
