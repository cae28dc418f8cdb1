"""The sources of paths. Only this module tells one kind of board from another."""

from collections.abc import Mapping

from jointrank.board.models import Board
from jointrank.board.sources.model import ModelBoard, check_model_board, simulator_of
from jointrank.board.sources.move_compiler import compile_moves
from jointrank.board.sources.source import Source
from jointrank.board.sources.table import SampleBoard, check_sample_board, rows_of
from jointrank.board.table import SampleTable

AnyBoard = Board | SampleBoard | ModelBoard


def check_board(document: object) -> AnyBoard:
    """Validate parsed JSON as the kind of board that it is."""
    if isinstance(document, AnyBoard):
        return document
    if isinstance(document, Mapping) and "model" in document:
        return check_model_board(document)
    if isinstance(document, Mapping) and "samples" in document:
        return check_sample_board(document)
    return Board.check(document)


def table_id_of(spec: AnyBoard) -> str | None:
    """Return the id of the uploaded table that a board needs, if any."""
    return None if isinstance(spec, Board) else spec.samples


def source_of(spec: AnyBoard, table: SampleTable | None, most_steps: int | None) -> Source:
    if isinstance(spec, ModelBoard):
        return simulator_of(spec, table, most_steps)
    return compile_moves(spec) if isinstance(spec, Board) else rows_of(spec, table)
