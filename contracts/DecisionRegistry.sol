// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {AccessControl} from "@openzeppelin/contracts/access/AccessControl.sol";
import {ECDSA} from "@openzeppelin/contracts/utils/cryptography/ECDSA.sol";
import {EIP712} from "@openzeppelin/contracts/utils/cryptography/EIP712.sol";
import {ModelRegistry} from "./ModelRegistry.sol";

/// @title Which model may decide, and what it decided
/// @notice A model goes live only by the signature of a validator who did not start its run.
/// Decisions are numbered from 1 in each portfolio, and are committed without gaps.
contract DecisionRegistry is AccessControl, EIP712 {
    struct Approval {
        bytes32 modelId;
        uint64 expiry;
    }

    /// @notice Sends reviews, changes the live model and commits decisions.
    bytes32 public constant OPERATOR_ROLE = keccak256("OPERATOR_ROLE");
    /// @notice Signs reviews. The account needs no funds, since it sends nothing.
    bytes32 public constant VALIDATOR_ROLE = keccak256("VALIDATOR_ROLE");
    bytes32 private constant REVIEW_TYPE = keccak256(
        "Review(bytes32 modelId,bytes32 report,bytes32 policyHash,bytes32 noteHash,bool approved,uint64 expiry,uint32 sequence)"
    );

    /// @notice The registry that holds the models.
    ModelRegistry public immutable models;

    mapping(address validator => bytes32 actor) private _actors;
    mapping(bytes32 reviewId => Approval) private _approvals;
    mapping(bytes32 modelId => uint32) private _reviewCounts;
    mapping(bytes32 modelId => bytes32 reviewId) private _standing;
    mapping(bytes32 portfolioId => bytes32 reviewId) private _live;
    mapping(bytes32 portfolioId => uint64) private _decisionCounts;

    /// @notice `validator` now signs for `actor`, a keyed hash of a user's name.
    event ValidatorEnrolled(bytes32 indexed id, address indexed validator, bytes32 actor);
    /// @notice `validator` signs no more. What it has approved stands.
    event ValidatorDismissed(bytes32 indexed id, address indexed validator);
    /// @notice An approval made the model live; a rejection took away any approval that it had.
    event ModelReviewed(
        bytes32 indexed id,
        bytes32 indexed portfolioId,
        bytes32 indexed modelId,
        address validator,
        bytes32 report,
        bytes32 policyHash,
        bytes32 noteHash,
        bool approved,
        uint64 expiry,
        uint32 sequence
    );
    /// @notice The model lost its approval, and is no longer live if it was.
    event ModelRetired(bytes32 indexed id, bytes32 indexed portfolioId, bytes32 indexed modelId);
    /// @notice An earlier approval, which still stood, is live again.
    event ModelReinstated(bytes32 indexed id, bytes32 indexed portfolioId, bytes32 indexed reviewId);
    /// @notice The decisions numbered from `first` were made while `reviewId` was live.
    event DecisionsCommitted(
        bytes32 indexed id, bytes32 indexed portfolioId, bytes32 reviewId, uint64 first, uint32 size, bytes32 root
    );
    /// @notice The inputs of these decisions were destroyed.
    event DecisionsErased(bytes32 indexed id, bytes32 indexed portfolioId, bytes32[] uids);

    /// @notice No run has finished with this model.
    error UnknownModel(bytes32 modelId);
    /// @notice The review is of another report than the one that was committed with the model.
    error WrongReport(bytes32 committed, bytes32 given);
    /// @notice The signature is not an enrolled validator's for this review.
    error NotValidator(address signer);
    /// @notice The validator started the model's run, or holds the key that sent it.
    error SelfReview(address signer);
    /// @notice The signature has been used, or the model was reviewed again after it was made.
    error StaleSignature(uint32 expectedSequence, uint32 given);
    /// @notice An earlier approval has this ID.
    error DuplicateId(bytes32 id);
    /// @notice The approval's expiry is not after this block's time.
    error Expired(uint64 expiry);
    /// @notice The model has no approval that stands, or has another than the one named.
    error NotApproved(bytes32 modelId);
    /// @notice The decisions name another approval than the portfolio's live one.
    error NotLive(bytes32 live, bytes32 given);
    /// @notice The first decision's number would leave a gap, or overlap an earlier batch.
    error NotNext(uint64 expected, uint64 given);
    /// @notice A batch or an erasure needs at least one decision.
    error EmptyBatch();

    /// @param admin Enrols validators, and is the first operator.
    constructor(address admin, ModelRegistry models_) EIP712("scoretrail", "1") {
        models = models_;
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        _grantRole(OPERATOR_ROLE, admin);
    }

    /// @notice Give `validator` the role, as the key of the user `actor`.
    function enrolValidator(bytes32 id, address validator, bytes32 actor) external onlyRole(DEFAULT_ADMIN_ROLE) {
        _grantRole(VALIDATOR_ROLE, validator);
        _actors[validator] = actor;
        emit ValidatorEnrolled(id, validator, actor);
    }

    /// @notice Take the role from `validator`.
    function dismissValidator(bytes32 id, address validator) external onlyRole(DEFAULT_ADMIN_ROLE) {
        _revokeRole(VALIDATOR_ROLE, validator);
        emit ValidatorDismissed(id, validator);
    }

    /// @notice Record a validator's signed approval or rejection.
    /// @dev Reverts if the report is not the model's, the signer is no enrolled validator or started
    /// the run, an approval has already expired, or `sequence` is not the number of the model's
    /// earlier reviews. So a signature counts once, and cannot be held back past a later review.
    function reviewModel(
        bytes32 id,
        bytes32 modelId,
        bytes32 report,
        bytes32 policyHash,
        bytes32 noteHash,
        bool approved,
        uint64 expiry,
        uint32 sequence,
        bytes calldata signature
    ) external onlyRole(OPERATOR_ROLE) {
        address signer = ECDSA.recover(
            _hashTypedDataV4(
                keccak256(abi.encode(REVIEW_TYPE, modelId, report, policyHash, noteHash, approved, expiry, sequence))
            ),
            signature
        );
        bytes32 portfolioId = _checkReviewer(signer, modelId, report);
        if (sequence != _reviewCounts[modelId]) revert StaleSignature(_reviewCounts[modelId], sequence);
        ++_reviewCounts[modelId];
        if (approved) {
            if (expiry <= block.timestamp) revert Expired(expiry);
            if (_approvals[id].modelId != 0) revert DuplicateId(id);
            _approvals[id] = Approval(modelId, expiry);
            _standing[modelId] = _live[portfolioId] = id;
        } else {
            _withdraw(portfolioId, modelId);
        }
        emit ModelReviewed(id, portfolioId, modelId, signer, report, policyHash, noteHash, approved, expiry, sequence);
    }

    /// @notice Take a model's approval away. Only a new review brings it back.
    /// @dev Reverts if the model has no approval.
    function retireModel(bytes32 id, bytes32 modelId) external onlyRole(OPERATOR_ROLE) {
        if (_standing[modelId] == 0) revert NotApproved(modelId);
        bytes32 portfolioId = models.modelOf(modelId).portfolioId;
        _withdraw(portfolioId, modelId);
        emit ModelRetired(id, portfolioId, modelId);
    }

    /// @notice Roll back to an earlier approval.
    /// @dev Reverts if it has expired, or its model was since retired or reviewed again.
    function reinstateModel(bytes32 id, bytes32 reviewId) external onlyRole(OPERATOR_ROLE) {
        Approval storage approval = _approvals[reviewId];
        if (reviewId == 0 || _standing[approval.modelId] != reviewId) revert NotApproved(approval.modelId);
        if (approval.expiry <= block.timestamp) revert Expired(approval.expiry);
        bytes32 portfolioId = models.modelOf(approval.modelId).portfolioId;
        _live[portfolioId] = reviewId;
        emit ModelReinstated(id, portfolioId, reviewId);
    }

    /// @notice Commit the Merkle root of a portfolio's next decisions.
    /// @dev Reverts if `first` leaves a gap or overlaps, or `reviewId` is not the live approval
    /// (zero when there is none, under which only overrides can be recorded).
    function commitDecisions(bytes32 id, bytes32 portfolioId, bytes32 reviewId, uint64 first, uint32 size, bytes32 root)
        external
        onlyRole(OPERATOR_ROLE)
    {
        if (size == 0) revert EmptyBatch();
        if (reviewId != _live[portfolioId]) revert NotLive(_live[portfolioId], reviewId);
        if (first != _decisionCounts[portfolioId] + 1) revert NotNext(_decisionCounts[portfolioId] + 1, first);
        _decisionCounts[portfolioId] += size;
        emit DecisionsCommitted(id, portfolioId, reviewId, first, size, root);
    }

    /// @notice Mark the inputs of decisions as destroyed.
    /// @param uids The decisions' IDs.
    function eraseDecisions(bytes32 id, bytes32 portfolioId, bytes32[] calldata uids) external onlyRole(OPERATOR_ROLE) {
        if (uids.length == 0) revert EmptyBatch();
        emit DecisionsErased(id, portfolioId, uids);
    }

    /// @notice A portfolio's live approval, which may have expired; all zero if there is none.
    function liveOf(bytes32 portfolioId) external view returns (bytes32 reviewId, bytes32 modelId, uint64 expiry) {
        reviewId = _live[portfolioId];
        return (reviewId, _approvals[reviewId].modelId, _approvals[reviewId].expiry);
    }

    /// @notice How many of a portfolio's decisions are committed.
    function decisionCount(bytes32 portfolioId) external view returns (uint64) {
        return _decisionCounts[portfolioId];
    }

    function _msgSender() internal view override returns (address) {
        return models.records().principalOf(msg.sender);
    }

    function _checkReviewer(address signer, bytes32 modelId, bytes32 report) private view returns (bytes32) {
        ModelRegistry.Model memory model = models.modelOf(modelId);
        if (model.runId == 0) revert UnknownModel(modelId);
        if (model.report != report) revert WrongReport(model.report, report);
        if (!hasRole(VALIDATOR_ROLE, signer) || _actors[signer] == 0) revert NotValidator(signer);
        ModelRegistry.Run memory run = models.runOf(model.runId);
        bool sentRun = run.sender == signer || run.sender == models.records().principalOf(signer);
        if (sentRun || run.actor == _actors[signer]) revert SelfReview(signer);
        return model.portfolioId;
    }

    function _withdraw(bytes32 portfolioId, bytes32 modelId) private {
        if (_live[portfolioId] == _standing[modelId]) delete _live[portfolioId];
        delete _standing[modelId];
    }
}
