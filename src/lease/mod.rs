//! Machine id leases in CosId's ZooKeeper format.
