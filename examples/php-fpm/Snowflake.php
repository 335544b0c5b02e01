<?php

declare(strict_types=1);

/** A small generator: 41 bits of milliseconds, 10 of machine id and 12 of sequence. Make one for each request. */
final class Snowflake
{
    private const EPOCH = 1577836800000; // 2020-01-01T00:00:00Z
    private const LAST_MACHINE_ID = 1023;
    private const LAST_SEQUENCE = 4095;

    private int $millisecond;
    private int $sequence;

    public function __construct(private readonly int $machineId)
    {
        if ($machineId > self::LAST_MACHINE_ID) {
            throw new RangeException("machine id $machineId does not fit in 10 bits; use a pool of 10 bits");
        }
        // An earlier request or worker may have used this millisecond, so it counts as used up.
        $this->millisecond = self::now();
        $this->sequence = self::LAST_SEQUENCE;
    }

    public function next(): int
    {
        $now = self::now();
        while ($this->sequence === self::LAST_SEQUENCE && $now <= $this->millisecond) {
            usleep(100);
            $now = self::now();
        }
        $this->sequence = $now > $this->millisecond ? 0 : $this->sequence + 1;
        $this->millisecond = max($now, $this->millisecond);
        return ($this->millisecond - self::EPOCH) << 22 | $this->machineId << 12 | $this->sequence;
    }

    private static function now(): int
    {
        return (int) (microtime(true) * 1000);
    }
}
