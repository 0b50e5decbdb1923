"""All that the SSA's kernels need to know of a system, whatever its parameter values."""

from collections.abc import Sequence

import numpy as np

from pyisossa._engines.probe import Probe, probe_slices
from pyisossa._engines.ssa.channels import Channels
from pyisossa._engines.ssa.labels import WORD_BITS, BitLayout
from pyisossa._kernels import pack
from pyisossa._model.system import System


class SsaPlan:
    def __init__(self, system: System, probes: Sequence[Probe], exponential: bool) -> None:
        network = system.network
        channels, layout = Channels(system, exponential), BitLayout(network)
        numbers = [channel.fraction for channel in channels.timed]
        sources = [layout.source_tables(mixtures, numbers) for mixtures in system.sources]
        shared = [layout.network_tables([*channels.labelled, *channels.resizing(network)]), layout.probe_tables(probes)]
        self.bits = np.array(layout.bits[: network.n_pools], dtype=np.int64)
        self.fits_a_word = max(layout.bits, default=0) <= WORD_BITS
        head = pack(exponential, len(sources), np.concatenate(shared), np.concatenate([[], *sources]))
        self.words = np.concatenate([head, channels.words])
        self.survey_words = channels.words
        self.numbers = np.array([*numbers, 0.0])  # never empty

        # Events for each unit of a step's flux, and the spread that rounding their times gives each pool's count.
        self.events_by_step = np.zeros(len(network.steps))
        squares = np.zeros(network.n_pools)
        for channel, changes in zip(channels.timed, channels.changes, strict=True):
            self.events_by_step[channel.step] += channel.fraction
            for pool, gained, _ in changes:
                squares[pool] += gained**2
        self.count_spread = np.sqrt(squares)

        self.probed = np.array(sorted({probe.species for probe in probes}), dtype=int)
        lengths = [place.stop - place.start for place in probe_slices(network, probes)] * len(sources)
        # The first column of each distribution, and the number of columns.
        *firsts, self.n_columns = np.cumsum([len(system.functions.reported), *lengths]).tolist()
        self.first_columns = np.array(firsts, dtype=int)
