<?php

declare(strict_types=1);

/**
 * The machine id that this worker keeps for as long as it lives.
 *
 * PHP drops a request's variables and locks at its end, so each id has a file with its holder's pid.
 * Pids mean something only inside one container: do not share the temporary folder with another.
 */
function workerMachineId(): int
{
    $listed = getenv('MACHINE_IDS');
    // No default: a guessed machine id makes duplicates.
    if ($listed === false || $listed === '') {
        throw new RuntimeException('MACHINE_IDS is not set; does php-fpm.conf pass it on?');
    }
    $machineIds = array_map(intval(...), explode(',', $listed));

    // One worker looks at a time. The lock ends with this function, or with the process.
    $lock = fopen(sys_get_temp_dir() . '/machine-ids.lock', 'c');
    if (!$lock || !flock($lock, LOCK_EX)) {
        throw new RuntimeException('cannot lock the machine ids; is the temporary folder writable?');
    }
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
    foreach ($machineIds as $machineId) {
        $holder = holderOf($machineId);
        if ($holder === null || !file_exists("/proc/$holder")) {
            if (!file_put_contents(holderFile($machineId), (string) getmypid())) {
                throw new RuntimeException('cannot write ' . holderFile($machineId));
            }
            return $machineId;
        }
    }
    throw new RuntimeException('every machine id has a live holder; run no more workers than MACHINE_IDS has ids');
}

function holderOf(int $machineId): ?int
{
    $file = holderFile($machineId);
    $pid = file_exists($file) ? file_get_contents($file) : '';
    if ($pid === false) {
        throw new RuntimeException("cannot read $file");
    }
    return $pid === '' ? null : (int) $pid;
}

function holderFile(int $machineId): string
{
    return sys_get_temp_dir() . "/machine-id-$machineId.holder";
}
