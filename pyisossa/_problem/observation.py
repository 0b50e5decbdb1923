"""The measurement layer: each measurement as a weighted sum of what an engine reports."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyisossa._engines.probe import ELEMENT_WEIGHT, Probe, distribution, make_probe, outcomes, shape_of
from pyisossa._errors import InputError, raise_problems, unknown
from pyisossa._model.isotopes import STATES
from pyisossa._model.model import Model
from pyisossa._model.system import Quantity
from pyisossa._problem.experiment import Experiment
from pyisossa._problem.ions import extra_shifts
from pyisossa._problem.measurements import WITH_LABEL, Mass, Measurement, mass_label

ONE = Quantity("formula", "1")


class Term(NamedTuple):
    """coefficient × weight × (an outcome of a probe, or 1 if there is no probe)."""

    coefficient: float
    weight: Quantity
    probe: Probe | None = None
    outcome: int = 0


class Observer:
    """`terms[i]` predicts the experiment's row i. `renormalised` lists the rows of each spectrum that lacks some
    peaks and yet sums to 1: its fractions are of the measured peaks only, and the prediction must be so too.
    """

    def __init__(self, model: Model, experiment: Experiment, subject: str) -> None:
        self._model = model
        self._experiment = experiment
        self._kinetics = model.kinetics.extended()
        self._spectra: dict[Any, dict[int, list[Term]]] = {}
        measured = {row.species for row in experiment.rows}
        problems = [f"stagnant: {unknown('species', name, measured)}" for name in experiment.stagnant.keys() - measured]
        problems += [f"pooled: {unknown('name', name, measured)}" for name in experiment.pooled.keys() - measured]
        known: dict[Any, list[Term]] = {}
        self.terms = []
        for row in experiment.rows:
            key = (row.species, row.kind, row.atoms, row.mass, row.formula, row.correction)
            if key not in known:
                try:
                    known[key] = self._terms(row)
                except InputError as error:
                    known[key] = []
                    problems.append(f"{row.id}: {error}")
            if math.isnan(row.time) and not model.balanced:
                problems.append(f"{row.id} needs a time, since this model's rates and pools may change")
            self.terms.append(known[key])
        raise_problems(subject, problems)
        self.renormalised = self._renormalised(experiment.rows)

    def _formula(self, text: str) -> Quantity:
        self._kinetics.node(text)  # so that a mistake is reported with its measurement
        return Quantity("formula", text)

    def _members(self, name: str) -> tuple[dict[str, str], str]:
        """The pools behind a name, each with its share of the sample; and the sample's concentration."""
        if name in self._experiment.pooled:
            shares = self._experiment.pooled[name]
            parts = {member: f"({share})" for member, share in shares.items()}
            total = self._total(list(shares))[1]
        else:
            parts, total = self._total([name] if name in self._model.network.index else name.split("+"))
        whole = " + ".join(parts.values())
        return {
            member: f"({part} / ({whole}) if {whole} > 0 else 1 / {len(parts)})" if len(parts) > 1 else "1"
            for member, part in parts.items()
        }, total

    def _total(self, members: Sequence[str]) -> tuple[dict[str, str], str]:
        """Pools in different compartments add up as amounts, for each unit of the volume that rates refer to."""
        members = [member.strip() for member in members]
        for member in members:
            if member not in self._model.kinetics.state_names:
                self._model.network.find(member)
        volumes = {member: self._model.volume_of(member) for member in members}
        mixed = len(set(volumes.values())) > 1
        parts = {member: f"[{member}]" + f" * ({volumes[member]})" * mixed for member in members}
        return parts, f"({' + '.join(parts.values())})"

    def _terms(self, row: Measurement) -> list[Term]:
        if row.kind == "rate":
            if row.species in self._model.network.equations:
                return [Term(1.0, Quantity("net", row.species))]
            if row.species.isidentifier() and not self._model.knows(row.species):
                raise InputError(unknown("reaction", row.species, self._model.reactions))
            return [Term(1.0, self._formula(row.species))]
        if row.kind not in WITH_LABEL:
            return [Term(1.0, self._formula(self._concentration(row.species)))]
        if row.kind == "enrichment":
            return self._enrichment(row)
        spectrum = self._spectrum(row)
        assert row.mass is not None
        if _outcome(row.mass) not in spectrum:
            raise InputError(
                f"the mass {mass_label(row.mass)} is more than its atoms in the model can give; check `atoms`, or "
                "for uncorrected data give the ion's `formula`"
            )
        return spectrum[_outcome(row.mass)]

    def _concentration(self, name: str) -> str:
        stagnant = self._experiment.stagnant.get(name)
        return self._members(name)[1] + ("" if stagnant is None else f" / (1 - ({stagnant}))")

    def _parts(self, row: Measurement) -> list[tuple[str, Quantity, bool]]:
        """Each pool of the sample with its weight, and whether that part is stagnant."""
        stagnant = self._experiment.stagnant.get(row.species)
        activities = {False: []} if stagnant is None else {False: [f"(1 - ({stagnant}))"], True: [f"({stagnant})"]}
        amount = [self._concentration(row.species)] if row.kind == "amount" else []
        return [
            (member, self._formula(" * ".join([share, *activity, *amount])), is_stagnant)
            for member, share in self._members(row.species)[0].items()
            for is_stagnant, activity in activities.items()
        ]

    def _outcome_terms(self, probe: Probe, weight: Quantity, is_stagnant: bool) -> list[Term]:
        network = self._model.network
        if not is_stagnant:
            return [Term(1.0, weight, probe, number) for number in range(len(outcomes(shape_of(network, probe))))]
        background = dict(zip(STATES, self._experiment.tracer.initial_abundance, strict=True))
        atoms = tuple(background[element] for element in network.species[probe.species].elements)
        return [Term(chance, weight) for chance in distribution(probe.weights, atoms).tolist()]

    def _enrichment(self, row: Measurement) -> list[Term]:
        """The mean, over the atoms, of the chance of being heavy."""
        terms = []
        for member, weight, is_stagnant in self._parts(row):
            weights = make_probe(self._model.network, member, row.atoms).weights
            atoms = [atom for atom, counted in enumerate(weights, 1) if counted]
            for atom in atoms:
                heavy = self._outcome_terms(make_probe(self._model.network, member, [atom]), weight, is_stagnant)[1:]
                terms += [term._replace(coefficient=term.coefficient / len(atoms)) for term in heavy]
        return terms

    def _spectrum(self, row: Measurement) -> dict[int, list[Term]]:
        """The terms of every peak of the row's distribution, by outcome."""
        by_element = isinstance(row.mass, tuple)
        key = (row.species, row.kind, row.atoms, by_element, row.formula, row.correction)
        if key not in self._spectra:
            network = self._model.network
            peaks = defaultdict(list)
            for member, weight, is_stagnant in self._parts(row):
                probe = make_probe(network, member, row.atoms, "by element" if by_element else "nominal")
                extra = {0: 1.0}
                if row.correction == "none" and row.formula:
                    elements = network.species[probe.species].elements
                    mapped = "".join(e for e, counted in zip(elements, probe.weights, strict=True) if counted)
                    extra = extra_shifts(row.formula, mapped, self._experiment.tracer.abundance, by_element)
                terms = self._outcome_terms(probe, weight, is_stagnant)
                for outcome, term in zip(outcomes(shape_of(network, probe)).tolist(), terms, strict=True):
                    for shift, chance in extra.items():
                        peaks[outcome + shift].append(Term(term.coefficient * chance, *term[1:]))
            self._spectra[key] = dict(peaks)
        return self._spectra[key]

    def _renormalised(self, rows: Sequence[Measurement]) -> list[list[int]]:
        spectra = defaultdict(list)
        for number, row in enumerate(rows):
            if row.kind == "fraction" and not row.scale:
                spectra[row.distribution].append(number)
        incomplete = defaultdict(list)
        for numbers in spectra.values():
            if len(numbers) < len(self._spectrum(rows[numbers[0]])):
                incomplete[rows[numbers[0]].id].append(numbers)
        found = []
        for series in incomplete.values():
            most = max(map(len, series))
            stated = self._experiment.renormalised
            fullest = [[rows[number] for number in numbers] for numbers in series if len(numbers) == most]
            if most > 1 and (_all_sum_to_one(fullest) if stated is None else stated):
                found += series
        return found


def _outcome(mass: Mass) -> int:
    return sum(ELEMENT_WEIGHT[element] * shift for element, shift in mass) if isinstance(mass, tuple) else mass


def _all_sum_to_one(spectra: Sequence[Sequence[Measurement]]) -> bool:
    """To within the rounding of the digits that were written, or far closer than noise would leave them."""
    values = [peak.value for spectrum in spectra for peak in spectrum]
    digits = next((n for n in range(2, 6) if all(abs(round(value, n) - value) < 1e-7 for value in values)), 6)
    return all(
        abs(sum(peak.value for peak in spectrum) - 1)
        <= max(len(spectrum) * 0.51 * 10.0**-digits, min(2e-3, 0.1 * max(peak.sd for peak in spectrum)))
        for spectrum in spectra
    )
