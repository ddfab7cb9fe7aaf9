// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";
import {RecordRegistry} from "./RecordRegistry.sol";

/// @title What the records were used for: snapshots, exports, runs and models
/// @notice A snapshot stands on batches that the chain holds, a run on a snapshot, and a model on
/// a run that was started before it. Every ID is the hash of a document that is kept off chain.
contract ModelRegistry is AccessControl {
    enum RunState {
        Unknown,
        Started,
        Finished,
        Failed
    }

    struct Run {
        RunState state;
        address sender;
        bytes32 snapshotId;
        bytes32 actor;
    }

    struct Model {
        bytes32 portfolioId;
        bytes32 runId;
        bytes32 file;
        bytes32 report;
    }

    bytes32 public constant MODELLER_ROLE = keccak256("MODELLER_ROLE");

    /// @notice The registry whose batches the snapshots stand on.
    RecordRegistry public immutable records;

    mapping(bytes32 snapshotId => bytes32 portfolioId) private _snapshots;
    mapping(bytes32 runId => Run) private _runs;
    mapping(bytes32 modelId => Model) private _models;

    /// @notice Records were selected from all of a portfolio's batches up to `lastBatchId`.
    event SnapshotCommitted(
        bytes32 indexed id, bytes32 indexed portfolioId, bytes32 lastBatchId, bytes32 root, uint64 rows
    );
    /// @notice A snapshot's records were handed to `actor`, a keyed hash of a user's name.
    event ExportRecorded(bytes32 indexed id, bytes32 indexed snapshotId, bytes32 indexed actor);
    /// @notice Training on a snapshot is about to begin.
    event RunStarted(bytes32 indexed id, bytes32 indexed snapshotId, bytes32 indexed actor);
    /// @notice A run produced the model `id`.
    event RunFinished(bytes32 indexed id, bytes32 indexed runId, bytes32 file, bytes32 report);
    /// @notice A run ended with no model; `id` is the hash of the account of why.
    event RunFailed(bytes32 indexed id, bytes32 indexed runId);
    /// @notice A model was tested on a snapshot; `id` binds the result.
    event ValidationRecorded(bytes32 indexed id, bytes32 indexed modelId, bytes32 indexed snapshotId);
    /// @notice Another installation may now train.
    event ModellerAdmitted(bytes32 indexed id, address indexed account);

    /// @notice No run has finished with this model.
    error UnknownModel(bytes32 modelId);
    /// @notice An earlier snapshot, run or model has this ID.
    error DuplicateId(bytes32 id);
    /// @notice The snapshot's last batch is not one of this portfolio's.
    error UnknownBatch(bytes32 portfolioId, bytes32 batchId);
    /// @notice No snapshot with this ID was committed.
    error UnknownSnapshot(bytes32 snapshotId);
    /// @notice The run was never started, or has already ended.
    error RunNotOpen(bytes32 runId, RunState state);
    /// @notice Only `sender`, who started the run, may end it.
    error NotRunSender(bytes32 runId, address sender);

    /// @param admin Grants and revokes roles, and is the first modeller.
    constructor(address admin, RecordRegistry records_) {
        records = records_;
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        _grantRole(MODELLER_ROLE, admin);
    }

    /// @notice Give `account` the modeller's role.
    function admitModeller(bytes32 id, address account) external onlyRole(DEFAULT_ADMIN_ROLE) {
        _grantRole(MODELLER_ROLE, account);
        emit ModellerAdmitted(id, account);
    }

    /// @notice Commit a snapshot.
    /// @dev Reverts unless `lastBatchId` is a batch of the portfolio. The cut-off is that batch and
    /// not its block's number, which a reorganisation may change.
    function commitSnapshot(bytes32 id, bytes32 portfolioId, bytes32 lastBatchId, bytes32 root, uint64 rows)
        external
        onlyRole(MODELLER_ROLE)
    {
        if (_snapshots[id] != 0) revert DuplicateId(id);
        if (!records.holdsBatch(portfolioId, lastBatchId)) revert UnknownBatch(portfolioId, lastBatchId);
        _snapshots[id] = portfolioId;
        emit SnapshotCommitted(id, portfolioId, lastBatchId, root, rows);
    }

    /// @notice Record that a snapshot's records left the system.
    /// @dev Reverts if the snapshot is unknown.
    function recordExport(bytes32 id, bytes32 snapshotId, bytes32 actor) external onlyRole(MODELLER_ROLE) {
        if (_snapshots[snapshotId] == 0) revert UnknownSnapshot(snapshotId);
        emit ExportRecorded(id, snapshotId, actor);
    }

    /// @notice Announce a run before it starts.
    /// @dev Reverts if the snapshot is unknown or the run's ID was used before.
    function startRun(bytes32 id, bytes32 snapshotId, bytes32 actor) external onlyRole(MODELLER_ROLE) {
        if (_snapshots[snapshotId] == 0) revert UnknownSnapshot(snapshotId);
        if (_runs[id].state != RunState.Unknown) revert DuplicateId(id);
        _runs[id] = Run(RunState.Started, _msgSender(), snapshotId, actor);
        emit RunStarted(id, snapshotId, actor);
    }

    /// @notice End a run with a model.
    /// @dev Reverts unless the caller started the run and it is still open.
    /// @param id The hash of the model's provenance.
    /// @param file The SHA-256 of the model file.
    /// @param report The SHA-256 of the validation report.
    function finishRun(bytes32 id, bytes32 runId, bytes32 file, bytes32 report) external onlyRole(MODELLER_ROLE) {
        if (_models[id].runId != 0) revert DuplicateId(id);
        _end(runId, RunState.Finished);
        _models[id] = Model(_snapshots[_runs[runId].snapshotId], runId, file, report);
        emit RunFinished(id, runId, file, report);
    }

    /// @notice End a run with no model.
    /// @dev Reverts unless the caller started the run and it is still open.
    function failRun(bytes32 id, bytes32 runId) external onlyRole(MODELLER_ROLE) {
        _end(runId, RunState.Failed);
        emit RunFailed(id, runId);
    }

    /// @notice Record a model's test on a snapshot.
    /// @dev Reverts if either is unknown.
    function recordValidation(bytes32 id, bytes32 modelId, bytes32 snapshotId) external onlyRole(MODELLER_ROLE) {
        if (_models[modelId].runId == 0) revert UnknownModel(modelId);
        if (_snapshots[snapshotId] == 0) revert UnknownSnapshot(snapshotId);
        emit ValidationRecorded(id, modelId, snapshotId);
    }

    /// @notice A run; all zero if it is unknown.
    function runOf(bytes32 runId) external view returns (Run memory) {
        return _runs[runId];
    }

    /// @notice A model's run and hashes; all zero if it is unknown.
    function modelOf(bytes32 modelId) external view returns (Model memory) {
        return _models[modelId];
    }

    function _msgSender() internal view override returns (address) {
        return records.principalOf(msg.sender);
    }

    function _end(bytes32 runId, RunState to) private {
        Run storage run = _runs[runId];
        if (run.state != RunState.Started) revert RunNotOpen(runId, run.state);
        if (run.sender != _msgSender()) revert NotRunSender(runId, run.sender);
        run.state = to;
    }
}
