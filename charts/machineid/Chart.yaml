apiVersion: v2
name: machineid
description: Leases Snowflake machine ids to pods from ZooKeeper
type: application
version: 0.2.0
appVersion: 0.2.0
# ValidatingAdmissionPolicy is stable from 1.30.
kubeVersion: ">=1.30.0-0"
keywords: [snowflake, zookeeper, operator]
