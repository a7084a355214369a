"""One run's items, rounds, candidates and episodes."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from sqlalchemy import bindparam, delete, func, insert, select, update
from sqlalchemy.orm import Session, aliased

from strategy_search.kernel.acceptance import Acceptance
from strategy_search.kernel.episode import Episode, Step
from strategy_search.kernel.item import Item, StoredFile, content_hash
from strategy_search.kernel.learnt import Learnt
from strategy_search.kernel.strategy import Strategy
from strategy_search.kernel.trial import Candidate, Trial, Wave
from strategy_search.storage.store import Store
from strategy_search.storage.tables import (
    CandidateRow,
    EpisodeRow,
    ItemRow,
    Json,
    Phase,
    RoundRow,
    RunRow,
    StepRow,
    WaveRow,
)

# These run for every episode, and building a statement takes longer than running it.
_ITEM = select(ItemRow.item).filter_by(run_id=bindparam("run_id"), id=bindparam("id"))
_ADD_EPISODE = insert(EpisodeRow).returning(EpisodeRow)
_ADD_STEP = insert(StepRow)
_FORGET_ERROR = delete(EpisodeRow).filter_by(
    outcome="errored", **{name: bindparam(name) for name in ("run_id", "candidate", "item_id", "condition", "sample")}
)


class Sampled(NamedTuple):
    item: Item
    split: str
    unit: str
    ties: dict[str, str] = {}


class Journal:
    def __init__(self, store: Store, run_id: str) -> None:
        self.store, self.run_id = store, run_id

    def create(self, run: RunRow, items: Iterable[Sampled], candidates: Sequence[Candidate]) -> None:
        """The run appears whole or not at all. Items are read one by one, since all their pictures may be large."""
        with self.store.keeping_files():
            rows = []
            for position, one in enumerate(items):
                self.store.keep((item := one.item).files)
                fields = one._asdict() | {"item": item.model_dump(mode="json")}
                content = content_hash(item.prompt, [picture.digest for picture in item.images])
                rows.append(ItemRow(run_id=run.id, id=item.id, position=position, content_hash=content, **fields))
            with self.store.writing(_files(candidates)) as session:
                session.add(run)
                session.flush()
                session.add_all(rows)
                self._add_candidates(session, candidates)

    def items(self) -> Sequence[ItemRow]:
        return self.store.all(select(ItemRow).filter_by(run_id=self.run_id).order_by(ItemRow.position))

    def item_row(self, item_id: str) -> ItemRow:
        return self.store.all(select(ItemRow).filter_by(run_id=self.run_id, id=item_id))[0]

    def item(self, item_id: str) -> Item:
        (row,) = self.store.rows(_ITEM, run_id=self.run_id, id=item_id)
        return self.store.revive(Item, row.item)

    def items_of(self, split: str) -> list[Item]:
        return [row.bare for row in self.items() if row.split == split]

    def earlier_looks(self) -> int:
        """How many other runs have been scored on any of this run's test items."""
        mine = aliased(ItemRow)
        test_items = select(mine.content_hash).where(mine.run_id == self.run_id, mine.split == "test")
        # A prediction's inputs may have no right answer, and are then not scored.
        scored = (ItemRow.split == "test", ItemRow.item["answer"].as_string() != "")
        sharing = select(ItemRow.run_id).where(ItemRow.content_hash.in_(test_items), *scored)
        query = select(func.count()).where(RunRow.id.in_(sharing), RunRow.id != self.run_id, RunRow.result.is_not(None))
        return self.store.all(query)[0]

    def rounds(self) -> dict[int, RoundRow]:
        rows = self.store.all(select(RoundRow).filter_by(run_id=self.run_id).order_by(RoundRow.number))
        return {row.number: row for row in rows}

    def open_round(self, number: int, evidence: Json, entrants: Sequence[Candidate] = ()) -> None:
        with self.store.writing(_files(entrants)) as session:
            session.add(RoundRow(run_id=self.run_id, number=number, evidence=evidence))
            self._add_candidates(session, entrants)

    def record_proposal(
        self, number: int, diagnosis: str, candidates: Sequence[Candidate], read: list[str], objections: list[str]
    ) -> None:
        with self.store.writing(_files(candidates)) as session:
            row = session.get_one(RoundRow, (self.run_id, number))
            row.diagnosis, row.read, row.objections = diagnosis, sorted(set(read)), objections
            self._add_candidates(session, candidates)

    def waves(self) -> list[Wave]:
        rows = self.store.all(select(WaveRow).filter_by(run_id=self.run_id).order_by(WaveRow.number))
        return [Wave(row.kind, row.round, tuple(Trial(*trial) for trial in row.trials), row.step) for row in rows]

    def record_wave(self, wave: Wave) -> None:
        with self.store.writing() as session:
            number = session.scalar(select(func.count()).where(WaveRow.run_id == self.run_id))
            session.add(WaveRow(run_id=self.run_id, number=number, **wave._asdict()))

    def candidates(self) -> dict[str, CandidateRow]:
        """Experiments are left out."""
        query = select(CandidateRow).where(CandidateRow.run_id == self.run_id, CandidateRow.origin != "experiment")
        return {row.name: row for row in self.store.all(query.order_by(CandidateRow.position))}

    def candidate_row(self, name: str) -> CandidateRow:
        return self.store.all(select(CandidateRow).filter_by(run_id=self.run_id, name=name))[0]

    def candidate(self, row: CandidateRow) -> Candidate:
        return self.store.revive(Candidate, {name: getattr(row, name) for name in Candidate.model_fields})

    def strategy(self, row: CandidateRow) -> Strategy:
        return self.store.revive(Strategy, row.strategy)

    def add_candidate(self, candidate: Candidate) -> None:
        """One that is known is left as it is, since an experiment is named by its content."""
        with self.store.writing(candidate.strategy.files) as session:
            if not session.get(CandidateRow, (self.run_id, candidate.name)):
                self._add_candidates(session, [candidate])

    def record_acceptance(self, name: str, acceptance: Acceptance) -> None:
        with self.store.writing() as session:
            row = session.get_one(CandidateRow, (self.run_id, name))
            row.strategy = row.strategy | {"acceptance": acceptance.model_dump(mode="json")}

    def record_learnt(self, name: str, learnt: Learnt) -> None:
        with self.store.writing([learnt.arrays]) as session:
            row = session.get_one(CandidateRow, (self.run_id, name))
            row.strategy = row.strategy | {"format": 2, "learnt": learnt.model_dump(mode="json")}

    def record_standings(self, best_first: Mapping[str, Json]) -> None:
        rows = [
            {"run_id": self.run_id, "name": name, "rank": rank, "standing": standing}
            for rank, (name, standing) in enumerate(best_first.items(), 1)
        ]
        with self.store.writing() as session:
            ranked = select(func.count()).where(CandidateRow.run_id == self.run_id, CandidateRow.rank.is_not(None))
            # A replay passes through earlier rounds' standings, which must not replace the latest.
            if len(rows) >= (session.scalar(ranked) or 0):
                session.execute(update(CandidateRow), rows)

    def record_episode(self, trial: Trial, phase: Phase, episode: Episode) -> EpisodeRow:
        key = dict(zip(("candidate", "item_id", "condition", "sample"), trial, strict=True), run_id=self.run_id)
        with self.store.transaction(picture for step in episode.steps for picture in step.pictures) as connection:
            # Only an errored episode is ever run again.
            connection.execute(_FORGET_ERROR, key)
            fields = key | episode.model_dump(exclude={"steps"}) | {"phase": phase}
            row = connection.execute(_ADD_EPISODE, fields).one()
            for position, step in enumerate(episode.steps):
                connection.execute(_ADD_STEP, {"episode_id": row.id, "position": position, **step.model_dump()})
        return EpisodeRow(**row._asdict())

    def episodes(self, phase: Phase | None = None) -> dict[Trial, EpisodeRow]:
        query = select(EpisodeRow).filter_by(run_id=self.run_id, **({"phase": phase} if phase else {}))
        rows = self.store.all(query.order_by(EpisodeRow.id))
        return {Trial(row.candidate, row.item_id, row.condition, row.sample): row for row in rows}

    def steps(self, episode: EpisodeRow) -> Sequence[StepRow]:
        return self.store.all(select(StepRow).filter_by(episode_id=episode.id).order_by(StepRow.position))

    def trace(self, row: EpisodeRow) -> Episode:
        """The whole episode, with those of its pictures that are still in the home."""
        steps = [
            {name: getattr(step, name) for name in Step.model_fields}
            | {"images": list(filter(self.store.holds, step.images))}
            | {"asked": [one | {"images": list(filter(self.store.holds, one["images"]))} for one in step.asked]}
            for step in self.steps(row)
        ]
        fields = {name: getattr(row, name) for name in Episode.model_fields if name != "steps"}
        return self.store.revive(Episode, fields | {"steps": steps})

    def _add_candidates(self, session: Session, candidates: Sequence[Candidate]) -> None:
        first = session.scalar(select(func.count()).where(CandidateRow.run_id == self.run_id)) or 0
        for position, candidate in enumerate(candidates, first):
            fields = candidate.model_dump(mode="json")
            session.add(CandidateRow(run_id=self.run_id, name=candidate.name, position=position, **fields))


def _files(candidates: Sequence[Candidate]) -> list[StoredFile]:
    return [file for candidate in candidates for file in candidate.strategy.files]
