import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Optional;
import java.util.Scanner;
import me.ahoo.cosid.machine.ClockBackwardsSynchronizer;
import me.ahoo.cosid.machine.InMemoryMachineStateStorage;
import me.ahoo.cosid.machine.InstanceId;
import me.ahoo.cosid.machine.MachineIdDistributor;
import me.ahoo.cosid.machine.MachineIdLostException;
import me.ahoo.cosid.machine.MachineIdOverflowException;
import me.ahoo.cosid.machine.lease.Lease;
import me.ahoo.cosid.machine.lease.LeaseStoreMachineIdDistributor;
import me.ahoo.cosid.machine.lease.MachineLeaseStore;
import me.ahoo.cosid.util.CallTimeout;
import me.ahoo.cosid.zookeeper.ZookeeperMachineLeaseStore;
import org.apache.curator.framework.CuratorFramework;
import org.apache.curator.framework.CuratorFrameworkFactory;
import org.apache.curator.retry.RetryNTimes;

/**
 * Answers each line of its input with one line, by calling CosId on the ZooKeeper that its argument names.
 * A line is {@code VERB NAMESPACE INSTANCE STABLE ARGUMENTS...}. An exception ends the program.
 */
public final class CosIdDriver {
    private final MachineLeaseStore store;
    private final MachineIdDistributor distributor;

    private CosIdDriver(CuratorFramework curator) {
        store = new ZookeeperMachineLeaseStore(curator, CallTimeout.of(Duration.ofMinutes(1)));
        distributor = new LeaseStoreMachineIdDistributor(
            store, new InMemoryMachineStateStorage(), ClockBackwardsSynchronizer.DEFAULT);
    }

    public static void main(String[] args) throws Exception {
        try (var curator = CuratorFrameworkFactory.newClient(args[0], new RetryNTimes(5, 200))) {
            curator.start();
            var driver = new CosIdDriver(curator);
            var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
            input.lines().map(Scanner::new).map(driver::answer).forEach(System.out::println);
        }
    }

    private String answer(Scanner words) {
        String verb = words.next();
        String namespace = words.next();
        InstanceId instance = InstanceId.of(words.next(), words.nextBoolean());
        try {
            return switch (verb) {
                // The store's six operations, with the caller's clock.
                case "claim-self" -> show(store.claimSelf(namespace, instance, words.nextLong()));
                case "claim-released" ->
                    show(store.claimReleased(namespace, instance, words.nextInt(), words.nextLong()));
                case "claim-new" -> show(store.claimNew(namespace, instance, words.nextInt(), words.nextLong()));
                case "claim-expired" -> show(
                    store.claimExpired(namespace, instance, words.nextInt(), words.nextLong(), words.nextLong()));
                case "renew" -> show(store.renew(lease(namespace, instance, words), words.nextLong()));
                case "release" -> store.release(lease(namespace, instance, words), words.nextLong()) ? "ok" : "none";
                // What an application does at start, at each heartbeat and at shutdown.
                case "distribute" -> String.valueOf(distributor
                    .distribute(namespace, words.nextInt(), instance, Duration.ofMillis(words.nextLong()))
                    .getMachineId());
                case "guard" -> {
                    distributor.guard(namespace, instance, Duration.ofMillis(words.nextLong()));
                    yield "ok";
                }
                case "revert" -> {
                    distributor.revert(namespace, instance);
                    yield "ok";
                }
                default -> throw new IllegalArgumentException("unknown verb " + verb);
            };
        } catch (MachineIdOverflowException | MachineIdLostException refused) {
            return "none";
        }
    }

    /** Reads a lease in the form that {@link #show} writes. */
    private static Lease lease(String namespace, InstanceId instance, Scanner words) {
        int id = words.nextInt();
        long watermark = words.nextLong();
        long version = words.nextLong();
        return new Lease(namespace, instance, id, watermark, version, version);
    }

    private static String show(Optional<Lease> lease) {
        return lease.map(it -> it.getMachineId() + " " + it.getWatermark() + " " + it.getVersion()).orElse("none");
    }
}
