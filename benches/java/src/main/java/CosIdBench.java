import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.List;
import java.util.Scanner;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.function.IntConsumer;
import java.util.stream.IntStream;
import me.ahoo.cosid.machine.InstanceId;
import me.ahoo.cosid.machine.MachineIdOverflowException;
import me.ahoo.cosid.machine.lease.Lease;
import me.ahoo.cosid.machine.lease.MachineLeaseManager;
import me.ahoo.cosid.util.CallTimeout;
import me.ahoo.cosid.zookeeper.ZookeeperMachineLeaseStore;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryNTimes;

/**
 * Times CosId on the ZooKeeper that its argument names. Each line of input is {@code WORK NAMESPACE ARGUMENTS...},
 * and the answer is the nanoseconds that the work took.
 */
public final class CosIdBench {
    private static final int BITS = 10;
    private static final Duration SAFE_GUARD = Duration.ofHours(1);
    /** CosId answers "overflow" after losing too many races, so a claimer of a pool with room tries again. */
    private static final int ATTEMPTS = 100;

    private final MachineLeaseManager manager;
    /** The leases of the last fill. */
    private Lease[] filled = {};
    private int instances;

    private CosIdBench(MachineLeaseManager manager) {
        this.manager = manager;
    }

    public static void main(String[] args) throws Exception {
        // This JVM stands for many clients, so the limit that protects one does not apply.
        CallTimeout.setMaxConcurrentCalls(256);
        try (var curator = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(5, 200))) {
            curator.start();
            var store = new ZookeeperMachineLeaseStore(curator, CallTimeout.of(Duration.ofMinutes(1)));
            var bench = new CosIdBench(new MachineLeaseManager(store));
            var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            for (String line = input.readLine(); line != null; line = input.readLine()) {
                System.out.println(bench.time(new Scanner(line)));
            }
        }
    }

    private long time(Scanner words) throws Exception {
        String work = words.next();
        String namespace = words.next();
        return switch (work) {
            case "fill" -> {
                filled = new Lease[words.nextInt()];
                yield inParallel(words.nextInt(), i -> filled[i] = claim(namespace, "instance-" + i));
            }
            case "renew" -> inParallel(words.nextInt(), i -> filled[i] = manager.renew(filled[i]).orElseThrow());
            case "claim" -> alone(() -> claim(namespace, "taker-" + instances++));
            case "cycle" -> alone(() -> {
                Lease lease = claim(namespace, "visitor-" + instances++);
                if (!manager.release(lease, System.currentTimeMillis())) {
                    throw new IllegalStateException("could not release " + lease);
                }
            });
            default -> throw new IllegalArgumentException("unknown work " + work);
        };
    }

    private Lease claim(String namespace, String instance) {
        for (int attempt = 1; ; attempt++) {
            try {
                return manager.acquire(namespace, InstanceId.of(instance, false), BITS, SAFE_GUARD);
            } catch (MachineIdOverflowException overflow) {
                if (attempt == ATTEMPTS) {
                    throw overflow;
                }
            }
        }
    }

    private static long alone(Runnable work) {
        long start = System.nanoTime();
        work.run();
        return System.nanoTime() - start;
    }

    private long inParallel(int threads, IntConsumer work) throws Exception {
        List<Callable<Object>> tasks =
            IntStream.range(0, filled.length).mapToObj(i -> Executors.callable(() -> work.accept(i))).toList();
        var executor = Executors.newFixedThreadPool(threads);
        try {
            long start = System.nanoTime();
            for (Future<Object> task : executor.invokeAll(tasks)) {
                task.get();
            }
            return System.nanoTime() - start;
        } finally {
            executor.shutdown();
        }
    }
}
