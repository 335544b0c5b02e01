<?php

declare(strict_types=1);

/**
 * The machine id that this worker keeps for as long as it lives.
 *
 * PHP drops a request's variables and locks at its end, so the record is a file for each id,
 * with its holder's pid. Pids mean something only inside one container: do not share the folder.
 */
function workerMachineId(): int
{
    $listed = getenv('MACHINE_IDS') ?: throw new RuntimeException('MACHINE_IDS is not set; see php-fpm.conf');
    $machineIds = array_map(intval(...), explode(',', $listed));
    foreach ($machineIds as $machineId) {
        if (holderOf($machineId) === getmypid()) {
            return $machineId;
        }
    }
    return claimOneOf($machineIds);
}

/** @param list<int> $machineIds */
function claimOneOf(array $machineIds): int
{
    // One worker claims at a time. The lock ends with this function, or with the process.
    $lock = fopen(sys_get_temp_dir() . '/machine-ids.lock', 'c');
    if (!$lock || !flock($lock, LOCK_EX)) {
        throw new RuntimeException('cannot lock the machine ids; is the temporary folder writable?');
    }
    foreach ($machineIds as $machineId) {
        $holder = holderOf($machineId);
        if ($holder !== null && file_exists("/proc/$holder")) {
            continue;
        }
        // Renamed into place, because other workers read it without the lock.
        $file = holderFile($machineId);
        if (!file_put_contents("$file.new", (string) getmypid()) || !rename("$file.new", $file)) {
            throw new RuntimeException("cannot write $file; is the temporary folder full?");
        }
        return $machineId;
    }
    throw new RuntimeException('every machine id has a live holder; run no more workers than MACHINE_IDS has ids');
}

function holderOf(int $machineId): ?int
{
    $file = holderFile($machineId);
    if (!file_exists($file)) {
        return null;
    }
    return (int) (file_get_contents($file) ?: throw new RuntimeException("cannot read $file"));
}

function holderFile(int $machineId): string
{
    return sys_get_temp_dir() . "/machine-id-$machineId.holder";
}
