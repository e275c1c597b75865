"""Moves events from the inputs to the outputs, until the end or a signal."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING

from logmine.cli.options import Options
from logmine.cli.stderr import progress_bar, say, say_warning, status_line, summary
from logmine.decoding.reading import Reading
from logmine.errors import InputError
from logmine.inputs.paths import File, list_files
from logmine.model.events import Event, in_cluster
from logmine.model.filters import Filter
from logmine.outputs.forms import Kind
from logmine.outputs.sink import Sink
from logmine.outputs.text_file import TextFile, write_result
from logmine.run_report import RunReport
from logmine.schedulers.shared.splicing import Splicer

if TYPE_CHECKING:
    from logmine.batch.archive import Archive
    from logmine.batch.runner import Done
    from logmine.outputs.state_file import StateFile
    from logmine.service.routes import Service

_CHECKPOINT_SECONDS = 1.0
_STATUS_SECONDS = 60.0
# Below this, starting workers costs about what they save.
_PARALLEL_FROM_BYTES = 32 << 20
# Small enough to stay in the processor's cache between the read and the write.
_COPY_BYTES = 1 << 17


class Run:
    def __init__(self, options: Options, wanted: Filter, tasks_of: Sequence[str] | None = None) -> None:
        self._options = options
        self._filter = wanted
        self._sinks: list[Sink] = []
        self._files: dict[str, TextFile] = {}
        self._has_kept_a_file = False
        self._signal: int | None = None
        self.inputs = options.inputs(tasks_of)
        self.report = RunReport(say_warning)
        # The input has had nothing more to give for a moment, so it is a live one.
        self.caught_up = False
        self.has_waited = False
        # All that followed inputs held at the start has been read, so what comes now is of the present.
        self.is_up_to_date = False
        self.logs_status = True
        # Nothing looks inside the events.
        self.only_writes_json = False
        self._status_due = time.monotonic() + _STATUS_SECONDS
        self.service: Service | None = None
        if options.listen:
            from logmine.service import routes

            self.service = routes.Service(self.report, lambda: self._sinks)

    def stopping(self) -> bool:
        return self._signal is not None

    def stop(self) -> None:
        self._signal = signal.SIGTERM

    def while_blocked(self) -> bool:
        """For an output that is kept waiting: keeps up the status line, and says whether to stop."""
        self.caught_up = False
        self._say_status_when_due()
        return self.stopping()

    def execute(self, open_sinks: Callable[[], list[Sink]], shows_bar: bool) -> None:
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, self._stop)
        # Files are followed by their names, so the signal that asks to reopen them has nothing left to do.
        if self._options.output or self._options.unparsed or (self.inputs.live and not sys.stderr.isatty()):
            signal.signal(signal.SIGHUP, lambda *_: None)
        shows_bar = shows_bar and not self._options.quiet
        with ExitStack() as stack:
            if self.service:
                from logmine.service.server import address_of, serving

                url = stack.enter_context(serving(address_of(self._options.listen or ""), self.service.routes))
                self.service.url = url
                if not self._options.quiet:
                    say(f"listening on {url}")
            if (files := self._files_to_split()) is None:
                self._in_turn(stack, open_sinks, shows_bar)
            else:
                self._in_pieces(stack, open_sinks, shows_bar, files)
            for name, file in self._files.items():
                # The records that make --strict fail are what --unparsed is for.
                is_whole = self._has_read_all if name == str(self._options.unparsed) else self.is_whole
                if not file.finish(is_whole):
                    self._keep(name)

    def write_result(self, name: str, kind: Kind, pieces: Iterable[bytes]) -> None:
        """Writes an answer or a page. One that is not whole replaces no file, unless it shows a live input."""
        if not write_result(name, kind, pieces, self.is_whole or self.inputs.live or bool(self.service)):
            self._keep(name)

    def _keep(self, name: str) -> None:
        self._has_kept_a_file = True
        if self.was_cut_short:
            say(f"{name} is left as it was")
        elif self._has_failed or self.report.failing():
            say(f"{name} is left as it was, since this run failed")
        else:
            say(f"{name} is left as it was, since the input held nothing that logmine knows")

    @property
    def is_live(self) -> bool:
        return self.inputs.live or self.has_waited

    @property
    def was_cut_short(self) -> bool:
        """A signal is how a live run ends, but it leaves a finite input unfinished."""
        return self.stopping() and not self.is_live

    @property
    def has_result(self) -> bool:
        """One broken input among many does not take the rest away."""
        totals = self.report.totals
        failed = totals.failed_inputs or self.report.failing()
        return not self.was_cut_short and bool(totals.whole_inputs or not failed)

    @property
    def is_whole(self) -> bool:
        """Whether the result may take the place of an earlier one."""
        return self._has_read_all and not self._has_failed

    @property
    def _has_read_all(self) -> bool:
        """Every input was read to its end, and something in them was a scheduler's."""
        totals = self.report.totals
        knows_some = totals.found or totals.log_records or totals.documents or totals.server_polls
        return self.has_result and not totals.failed_inputs and bool(knows_some)

    @property
    def _has_failed(self) -> bool:
        totals = self.report.totals
        return bool(totals.failed_inputs or (self._options.strict and totals.unreadable))

    def conclude(self, advises: bool = True) -> int:
        """Say what happened, and give the exit status."""
        totals = self.report.totals
        for line in () if self._options.quiet else summary(totals, self._filter)[: None if advises else 1]:
            say(line)
        if self._has_failed:
            return 1
        if self.was_cut_short:
            return 128 + (self._signal or 0)
        # A file that is out of date must not pass for this run's.
        return 1 if self._has_kept_a_file and not self.inputs.live else 0

    def _stop(self, number: int, frame: FrameType | None) -> None:
        """The first signal drains; the second is the system's again."""
        self._signal = number
        signal.signal(number, signal.SIG_DFL)

    def _files_to_split(self) -> list[File] | None:
        options = self._options
        if not options.in_files:
            return None
        if not (options.output_dir or options.scheduler or (options.jobs or 1) > 1):
            if options.jobs or _cores() == 1:
                return None
            # A store is not listed twice just to learn its size.
            if not (options.objects or _is_worth_splitting(list_files(options.names, RunReport(), self.inputs.ours))):
                return None
        return list_files(options.names, self.report, self.inputs.ours)

    def _open_outputs(self, stack: ExitStack, open_sinks: Callable[[], list[Sink]]) -> None:
        self._sinks = [stack.enter_context(closing(sink)) for sink in open_sinks()]
        self._files = {str(self._options.output): sink.file for sink in self._sinks if sink.file}
        if name := str(self._options.unparsed or ""):
            unparsed = self._files[name] = stack.enter_context(closing(TextFile(name, "unparsed", self._options.state)))
            self.report.on_unreadable = lambda text: unparsed.write(text.encode(errors="replace"))

    def _write(self, found: list[Event]) -> None:
        found = in_cluster(found, self._options.cluster)
        kept = self._filter.apply(found)
        self.report.totals.count(found, kept)
        if service := self.service:
            service.metrics.add(found)
            service.fed_at = time.monotonic() if found and "topic" not in self._options.kinds else service.fed_at
            service.writing_since = time.monotonic()
        for sink in self._sinks:
            sink.write(kept)
        if service:
            service.writing_since, service.turned_at = None, time.monotonic()
            service.metrics.delivered = sum(self.report.totals.written.values()) - self._unacknowledged()

    def _unacknowledged(self) -> int:
        return sum(sink.unacknowledged for sink in self._sinks)

    def _confirm(self, state: "StateFile | None" = None, reading: Reading | None = None) -> None:
        for sink in self._sinks:
            sink.confirm()
        if state and reading and reading.can_checkpoint:
            state.save(reading.progress())

    def _say_status_when_due(self) -> None:
        if time.monotonic() < self._status_due:
            return
        self._status_due = time.monotonic() + _STATUS_SECONDS
        self.report.warn_again()
        if self.is_live and self.logs_status and not self._options.quiet:
            say(status_line(self.report, self._unacknowledged(), self.caught_up))

    def _in_turn(self, stack: ExitStack, open_sinks: Callable[[], list[Sink]], shows_bar: bool) -> None:
        state = None
        if self._options.state:
            from logmine.outputs.state_file import open_state_file

            state = stack.enter_context(open_state_file(self._options.state, self._options.output))
        progress = state.resume(self._options.typed_filters(), self._options.topic, self.report) if state else None
        splices = self.only_writes_json and self._filter.takes_every_rejection and not self.service
        reading = Reading(self.inputs, self.report, progress, Splicer(self._options.cluster) if splices else None)
        self._open_outputs(stack, open_sinks)
        reading.on_bytes = stack.enter_context(progress_bar(reading.total_bytes, shows_bar and self._options.in_files))
        checkpoint_due = 0.0
        for events in stack.enter_context(closing(reading.batches())):
            self.caught_up, self.has_waited = reading.idle, self.has_waited or reading.idle
            if self.inputs.live:
                self.is_up_to_date = self.has_waited and reading.behind <= self.report.failing().keys()
            else:
                self.is_up_to_date = reading.idle
            self._write(events)
            if self.inputs.live or (self.has_waited and not self._has_failed):
                for file in self._files.values():
                    file.go_live()
            if self.stopping():
                break
            if state and time.monotonic() >= checkpoint_due:
                started = time.monotonic()
                self._confirm(state, reading)
                # The state of thousands of files takes a while to write, and that must stay a small part of the work.
                spent = 0 if self.is_live else time.monotonic() - started
                checkpoint_due = time.monotonic() + max(_CHECKPOINT_SECONDS, 10 * spent)
            self._say_status_when_due()
        # With a state file, what is open when we are stopped is finished by the next run.
        if not (state and self.stopping()):
            self._write(reading.flush())
        self._confirm(state, reading)

    def _in_pieces(
        self, stack: ExitStack, open_sinks: Callable[[], list[Sink]], shows_bar: bool, files: list[File]
    ) -> None:
        from tempfile import TemporaryDirectory

        from logmine.batch.archive import check_inputs, open_archive
        from logmine.batch.executors import dask_workers, local_workers
        from logmine.batch.pieces import plan, tapering
        from logmine.batch.runner import Runner
        from logmine.batch.worker import replay

        options, total = self._options, _size(files)
        if options.output_dir:
            check_inputs(options.output_dir, files, options.prune)
            if self.report.totals.failed_inputs and not files:
                return
        jobs = options.jobs or (_cores() if total >= _PARALLEL_FROM_BYTES else 1)
        piece_size = None if options.output_dir or options.scheduler else tapering(jobs, total)
        pieces = plan(files, piece_size, self.inputs.fields)
        jobs = min(jobs, max(len(pieces), 1))
        # Entered first, so that it is removed after the workers have stopped writing to it.
        spool = Path(stack.enter_context(TemporaryDirectory(prefix="logmine-", ignore_cleanup_errors=True)))
        workers = stack.enter_context(
            dask_workers(options.scheduler)
            if options.scheduler
            else local_workers(jobs, spool, forks=not options.objects)
        )
        made_with = options.typed_filters() | ({"--cluster": [options.cluster]} if options.cluster else {})
        if options.fields:
            made_with["--field"] = self.inputs.fields.as_flags()
        archive = None
        if options.output_dir:
            archive = stack.enter_context(open_archive(options.output_dir, made_with, options.prune))
        self._open_outputs(stack, open_sinks)
        advance = stack.enter_context(progress_bar(total, shows_bar))
        spooled = archive.spool if archive else spool
        runner = Runner(
            pieces,
            options.timezone,
            self._filter,
            workers,
            spooled,
            archive,
            cluster=options.cluster,
            as_objects=not self.only_writes_json,
        )
        for done in stack.enter_context(closing(runner.run())):
            replay(done.outcome, self.report)
            if done.outcome.totals.unreadable and options.unparsed:
                self.report.on_unreadable(done.unparsed.read_bytes().decode())
            if self._sinks:
                self._write_piece(done)
            advance(done.piece.end - done.piece.start)
            if self.stopping():
                break
        self._confirm()
        if archive and not self.stopping():
            self._finish_archive(archive)

    def _write_piece(self, done: "Done") -> None:
        from logmine.batch.spool import read_objects

        size = done.outcome.size
        with done.events.open("rb") as file:
            if self.only_writes_json:
                output = self._files[str(self._options.output)]
                for start in range(0, size, _COPY_BYTES):
                    output.write(file.read(min(_COPY_BYTES, size - start)))
                return
            for events in read_objects(file, size, self._options.cluster):
                for sink in self._sinks:
                    sink.write(events)

    def _finish_archive(self, archive: "Archive") -> None:
        for pruned in archive.finish(complete=not self.report.totals.failed_inputs):
            say(pruned)
        for loss in archive.parts.losses():
            self.report.fail(InputError(loss))
        if not self._options.quiet:
            names = {part.part for part in archive.parts.present()}
            earlier = f"{len(names - archive.parts.touched):,} of them from an earlier run"
            say(f"{self._options.output_dir} holds {len(names):,} parts, {earlier}")


def _is_worth_splitting(files: list[File]) -> bool:
    if _size(files) < _PARALLEL_FROM_BYTES:
        return False
    from logmine.batch.pieces import plan

    return len(files) > 1 or len(plan(files)) > 1


def _size(files: list[File]) -> int:
    return sum(file.size() for file in files)


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
