// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

import {StorageSlot} from "@openzeppelin/contracts/utils/StorageSlot.sol";

import {MerkleProof} from "./MerkleProof.sol";
import {Principals} from "./Principals.sol";

/// @title Portfolios, their batches and the state of every record
/// @notice A UID is registered once, may then be amended by its provider any number of times,
/// and stays erased once it is erased. Only keyed or salted hashes are stored.
contract RecordRegistry is Principals {
    enum State {
        Unknown,
        Registered,
        Amended,
        Erased
    }

    struct Record {
        State state;
        uint32 version;
        uint32 portfolioNumber;
        address provider;
    }

    struct Portfolio {
        address owner;
        uint32 number;
        uint32 schemaVersion;
        bytes32 schemaId;
    }

    struct Batch {
        bytes32 root;
        uint32 size;
        uint32 portfolioNumber;
    }

    bytes32 public constant PROVIDER_ROLE = keccak256("PROVIDER_ROLE");

    uint32 private _portfolioCount;
    mapping(bytes32 portfolioId => Portfolio) private _portfolios;
    mapping(bytes32 batchId => Batch) private _batches;

    /// @notice A portfolio was opened (version 1), or its schema was revised.
    event SchemaCommitted(bytes32 indexed id, bytes32 indexed portfolioId, uint32 version);
    /// @notice New records were registered, each at version 1.
    event BatchRegistered(
        bytes32 indexed id, bytes32 indexed portfolioId, bytes32 schemaId, bytes32 root, bytes32[] uids
    );
    /// @notice Records were given their next version.
    event BatchAmended(
        bytes32 indexed id,
        bytes32 indexed portfolioId,
        bytes32 schemaId,
        bytes32 root,
        bytes32[] uids,
        uint32[] versions
    );
    /// @notice The provider destroyed the content of every version of these records.
    event RecordsErased(bytes32 indexed id, bytes32 indexed portfolioId, bytes32[] uids);
    /// @notice Another installation may now register records.
    event ProviderAdmitted(bytes32 indexed id, address indexed account);

    /// @notice No schema has been committed for this portfolio.
    error UnknownPortfolio(bytes32 portfolioId);
    /// @notice Only `owner`, who opened the portfolio, may revise its schema.
    error NotPortfolioOwner(bytes32 portfolioId, address owner);
    /// @notice A schema's version must be the one after the portfolio's current version.
    error WrongSchemaVersion(bytes32 portfolioId, uint32 expected, uint32 given);
    /// @notice The batch was made under another schema than the portfolio's current one.
    error StaleSchema(bytes32 current, bytes32 given);
    /// @notice A batch or an erasure needs at least one record.
    error EmptyBatch();
    /// @notice An earlier batch has this ID.
    error DuplicateBatch(bytes32 batchId);
    /// @notice An amendment needs one version for each UID.
    error LengthMismatch(uint256 uids, uint256 versions);
    /// @notice The UID was registered before, or occurs twice in this batch.
    error DuplicateRecord(bytes32 uid);
    /// @notice The record is unknown or erased, so it can be neither amended nor erased.
    error IllegalTransition(bytes32 uid, State from, State to);
    /// @notice Only `provider`, who registered the record, may amend or erase it.
    error NotRecordProvider(bytes32 uid, address provider);
    /// @notice The record belongs to another portfolio.
    error WrongPortfolio(bytes32 uid);
    /// @notice An amendment's version must be the one after the record's current version.
    error WrongVersion(bytes32 uid, uint32 expected, uint32 given);

    /// @param admin Grants and revokes roles, and is the first provider.
    constructor(address admin) {
        _grantRole(DEFAULT_ADMIN_ROLE, admin);
        _grantRole(PROVIDER_ROLE, admin);
    }

    /// @notice Give `account` the provider's role.
    function admitProvider(bytes32 id, address account) external onlyRole(DEFAULT_ADMIN_ROLE) {
        _grantRole(PROVIDER_ROLE, account);
        emit ProviderAdmitted(id, account);
    }

    /// @notice Replace the caller's key by `key`, in all three registries.
    /// @dev Reverts if `key` has been used so before, or `consent` is not its signature.
    function rotateKey(bytes32 id, address key, bytes calldata consent) external onlyRole(PROVIDER_ROLE) {
        _rotateKey(id, key, consent);
    }

    /// @notice Open a portfolio (version 1), or commit the next version of its schema.
    /// @dev Reverts if `version` is not the next one, or another provider opened the portfolio.
    /// @param id The hash of the schema document.
    function commitSchema(bytes32 id, bytes32 portfolioId, uint32 version) external onlyRole(PROVIDER_ROLE) {
        Portfolio storage portfolio = _portfolios[portfolioId];
        uint32 expected = portfolio.schemaVersion + 1;
        if (version != expected) revert WrongSchemaVersion(portfolioId, expected, version);
        if (version == 1) {
            portfolio.owner = _msgSender();
            portfolio.number = ++_portfolioCount;
        } else if (portfolio.owner != _msgSender()) {
            revert NotPortfolioOwner(portfolioId, portfolio.owner);
        }
        portfolio.schemaVersion = version;
        portfolio.schemaId = id;
        emit SchemaCommitted(id, portfolioId, version);
    }

    /// @notice Register new records.
    /// @dev Reverts if a UID occurs twice in `uids` or was ever registered, even if since erased.
    /// @param root The Merkle root of the records' leaves, in the order of `uids`.
    function registerBatch(bytes32 id, bytes32 portfolioId, bytes32 schemaId, bytes32 root, bytes32[] calldata uids)
        external
        onlyRole(PROVIDER_ROLE)
    {
        uint32 number = _addBatch(id, portfolioId, schemaId, root, uids.length);
        _register(uids, _pack(Record(State.Registered, 1, number, _msgSender())));
        emit BatchRegistered(id, portfolioId, schemaId, root, uids);
    }

    /// @notice Give records their next version.
    /// @dev Reverts if a record is unknown, erased, another provider's or another portfolio's, or
    /// if its version is not the next one.
    function amendBatch(
        bytes32 id,
        bytes32 portfolioId,
        bytes32 schemaId,
        bytes32 root,
        bytes32[] calldata uids,
        uint32[] calldata versions
    ) external onlyRole(PROVIDER_ROLE) {
        if (uids.length != versions.length) revert LengthMismatch(uids.length, versions.length);
        uint32 number = _addBatch(id, portfolioId, schemaId, root, uids.length);
        uint256 done = _amend(uids, versions, _pack(Record(State.Amended, 0, number, _msgSender())));
        if (done < uids.length) {
            uint32 version = _changeable(uids[done], number, State.Amended).version;
            revert WrongVersion(uids[done], version + 1, versions[done]);
        }
        // This is `emit BatchAmended(...)`, without the compiler's loop that checks each version again.
        uint256[] calldata words;
        assembly {
            words.offset := versions.offset
            words.length := versions.length
        }
        bytes memory data = abi.encode(schemaId, root, uids, words);
        bytes32 topic = BatchAmended.selector;
        assembly ("memory-safe") {
            log3(add(data, 32), mload(data), topic, id, portfolioId)
        }
    }

    /// @notice Mark records as erased, for good.
    /// @dev Reverts if a record is unknown, erased, another provider's or another portfolio's.
    function eraseRecords(bytes32 id, bytes32 portfolioId, bytes32[] calldata uids) external onlyRole(PROVIDER_ROLE) {
        if (uids.length == 0) revert EmptyBatch();
        for (uint256 i; i < uids.length; ++i) {
            Record memory record = _changeable(uids[i], _portfolios[portfolioId].number, State.Erased);
            record.state = State.Erased;
            _slotOf(uids[i]).value = _pack(record);
        }
        emit RecordsErased(id, portfolioId, uids);
    }

    /// @notice A record's state, latest version and provider; all zero for an unknown UID.
    function recordOf(bytes32 uid) external view returns (State state, uint32 version, address provider) {
        Record memory record = _unpack(_slotOf(uid).value);
        return (record.state, record.version, record.provider);
    }

    /// @notice A portfolio's current schema; all zero for an unknown portfolio.
    function schemaOf(bytes32 portfolioId) external view returns (bytes32 schemaId, uint32 version) {
        Portfolio storage portfolio = _portfolios[portfolioId];
        return (portfolio.schemaId, portfolio.schemaVersion);
    }

    /// @notice Whether `batchId` is one of the portfolio's batches.
    function holdsBatch(bytes32 portfolioId, bytes32 batchId) external view returns (bool) {
        uint32 number = _portfolios[portfolioId].number;
        return number != 0 && _batches[batchId].portfolioNumber == number;
    }

    /// @notice Whether a batch holds this version of a record, with this commitment, at `index`.
    function includes(
        bytes32 batchId,
        uint256 index,
        bytes32 uid,
        uint32 version,
        bytes32 commitment,
        bytes32[] calldata path
    ) external view returns (bool) {
        Batch storage batch = _batches[batchId];
        bytes32 leafHash = sha256(abi.encodePacked(bytes1(0x00), "scoretrail/leaf/1\n", uid, version, commitment));
        return MerkleProof.includes(batch.root, batch.size, index, leafHash, path);
    }

    function _addBatch(bytes32 id, bytes32 portfolioId, bytes32 schemaId, bytes32 root, uint256 size)
        private
        returns (uint32 portfolioNumber)
    {
        Portfolio storage portfolio = _portfolios[portfolioId];
        if (portfolio.number == 0) revert UnknownPortfolio(portfolioId);
        if (portfolio.schemaId != schemaId) revert StaleSchema(portfolio.schemaId, schemaId);
        if (size == 0) revert EmptyBatch();
        if (_batches[id].size != 0) revert DuplicateBatch(id);
        _batches[id] = Batch(root, uint32(size), portfolio.number);
        return portfolio.number;
    }

    /// @dev Stores `packed` for each UID, and reverts if one has a record already. This loop and
    /// the next are most of an import's time, and the compiler's would run many more instructions.
    function _register(bytes32[] calldata uids, uint256 packed) private {
        bytes4 duplicate = DuplicateRecord.selector;
        assembly ("memory-safe") {
            let first := mload(64)
            calldatacopy(first, uids.offset, shl(5, uids.length))
            let end := add(first, shl(5, uids.length))
            for { let at := first } lt(at, end) { at := add(at, 32) } {
                let slot := keccak256(at, 32)
                if sload(slot) {
                    mstore(0, duplicate)
                    mstore(4, mload(at))
                    revert(0, 36)
                }
                sstore(slot, packed)
            }
        }
    }

    /// @dev Stores `packed` with its version for each UID, and stops at the first that may not have it.
    /// A legal amendment adds 256 for the version, and 1 or 0 for going from Registered or Amended.
    /// @param packed An amended record at version 0.
    /// @return done How many were amended.
    function _amend(bytes32[] calldata uids, uint32[] calldata versions, uint256 packed)
        private
        returns (uint256 done)
    {
        assembly ("memory-safe") {
            let first := mload(64)
            calldatacopy(first, uids.offset, shl(5, uids.length))
            let end := add(first, shl(5, uids.length))
            let toVersion := sub(versions.offset, first)
            let at := first
            for {} lt(at, end) { at := add(at, 32) } {
                let slot := keccak256(at, 32)
                let version := calldataload(add(at, toVersion))
                let next := or(packed, shl(8, version))
                if or(shr(32, version), xor(shr(1, sub(next, sload(slot))), 128)) { break }
                sstore(slot, next)
            }
            done := shr(5, sub(at, first))
        }
    }

    /// @dev Reverts unless the caller may amend or erase the record.
    function _changeable(bytes32 uid, uint32 portfolioNumber, State to) private view returns (Record memory record) {
        record = _unpack(_slotOf(uid).value);
        State from = record.state;
        if (from == State.Unknown || from == State.Erased) revert IllegalTransition(uid, from, to);
        if (record.provider != _msgSender()) revert NotRecordProvider(uid, record.provider);
        if (record.portfolioNumber != portfolioNumber) revert WrongPortfolio(uid);
    }

    /// @dev A record is packed into the slot at the hash of its UID alone. A mapping hashes two words,
    /// so it cannot reach such a slot. A dynamic array or string could, so this contract has none.
    function _slotOf(bytes32 uid) private pure returns (StorageSlot.Uint256Slot storage) {
        return StorageSlot.getUint256Slot(keccak256(abi.encode(uid)));
    }

    function _pack(Record memory record) private pure returns (uint256) {
        return uint256(record.state) | uint256(record.version) << 8 | uint256(record.portfolioNumber) << 40
            | uint256(uint160(record.provider)) << 72;
    }

    function _unpack(uint256 slot) private pure returns (Record memory) {
        return Record(State(uint8(slot)), uint32(slot >> 8), uint32(slot >> 40), address(uint160(slot >> 72)));
    }
}
