// SPDX-License-Identifier: MIT
pragma solidity ^0.8.28;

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
    /// @dev Packed by hand: as a stored struct, each registration took three writes to its slot.
    mapping(bytes32 uid => uint256) private _records;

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
        address provider = _msgSender();
        for (uint256 i; i < uids.length; ++i) {
            uint32 expected = _move(uids[i], provider, number, State.Amended);
            if (versions[i] != expected) revert WrongVersion(uids[i], expected, versions[i]);
        }
        emit BatchAmended(id, portfolioId, schemaId, root, uids, versions);
    }

    /// @notice Mark records as erased, for good.
    /// @dev Reverts if a record is unknown, erased, another provider's or another portfolio's.
    function eraseRecords(bytes32 id, bytes32 portfolioId, bytes32[] calldata uids) external onlyRole(PROVIDER_ROLE) {
        if (uids.length == 0) revert EmptyBatch();
        for (uint256 i; i < uids.length; ++i) {
            _move(uids[i], _msgSender(), _portfolios[portfolioId].number, State.Erased);
        }
        emit RecordsErased(id, portfolioId, uids);
    }

    /// @notice A record's state, latest version and provider; all zero for an unknown UID.
    function recordOf(bytes32 uid) external view returns (State state, uint32 version, address provider) {
        Record memory record = _unpack(_records[uid]);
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

    /// @dev For each UID: `if (_records[uid] != 0) revert DuplicateRecord(uid); _records[uid] = packed;`
    /// The compiler's loop for that runs twice the instructions, and is most of an import's time.
    function _register(bytes32[] calldata uids, uint256 packed) private {
        bytes4 duplicate = DuplicateRecord.selector;
        assembly ("memory-safe") {
            mstore(32, _records.slot)
            let end := add(uids.offset, shl(5, uids.length))
            for { let next := uids.offset } lt(next, end) { next := add(next, 32) } {
                mstore(0, calldataload(next))
                let slot := keccak256(0, 64)
                if sload(slot) {
                    mstore(0, duplicate)
                    mstore(4, calldataload(next))
                    revert(0, 36)
                }
                sstore(slot, packed)
            }
        }
    }

    function _move(bytes32 uid, address provider, uint32 portfolioNumber, State to) private returns (uint32 version) {
        Record memory record = _unpack(_records[uid]);
        State from = record.state;
        if (from == State.Unknown || from == State.Erased) revert IllegalTransition(uid, from, to);
        if (record.provider != provider) revert NotRecordProvider(uid, record.provider);
        if (record.portfolioNumber != portfolioNumber) revert WrongPortfolio(uid);
        record.state = to;
        if (to == State.Amended) ++record.version;
        _records[uid] = _pack(record);
        return record.version;
    }

    function _pack(Record memory record) private pure returns (uint256) {
        return uint256(record.state) | uint256(record.version) << 8 | uint256(record.portfolioNumber) << 40
            | uint256(uint160(record.provider)) << 72;
    }

    function _unpack(uint256 slot) private pure returns (Record memory) {
        return Record(State(uint8(slot)), uint32(slot >> 8), uint32(slot >> 40), address(uint160(slot >> 72)));
    }
}
