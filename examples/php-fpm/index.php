<?php
// Answers each request with a Snowflake id and the pid of the worker that made it.

declare(strict_types=1);

require __DIR__ . '/machine-id.php';
require __DIR__ . '/Snowflake.php';

$snowflake = new Snowflake(workerMachineId());
header('Content-Type: text/plain');
printf("id %d worker %d\n", $snowflake->next(), getmypid());
