//! An active/standby election on ZooKeeper.
