import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.List;
import org.apache.hadoop.ha.ActiveStandbyElector;
import org.apache.zookeeper.ZooDefs;

/**
 * A candidate of Hadoop's elector. Arguments: connect string, session timeout in milliseconds, parent znode, name.
 * It obeys the lines {@code join} and {@code quit}, and prints each role that it takes.
 */
public final class HadoopCandidate implements ActiveStandbyElector.ActiveStandbyElectorCallback {
    public static void main(String[] args) throws Exception {
        var elector = new ActiveStandbyElector(
            args[0], Integer.parseInt(args[1]), args[2], ZooDefs.Ids.OPEN_ACL_UNSAFE, List.of(),
            new HadoopCandidate(), 3, null);
        elector.ensureParentZNode();
        new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8)).lines().forEach(line -> {
            if (line.equals("join")) {
                elector.joinElection(args[3].getBytes(StandardCharsets.UTF_8));
            } else {
                elector.quitElection(false);
            }
        });
    }

    @Override
    public void becomeActive() {
        System.out.println("active");
    }

    @Override
    public void becomeStandby() {
        System.out.println("standby");
    }

    @Override
    public void enterNeutralMode() {
        System.out.println("neutral");
    }

    @Override
    public void notifyFatalError(String message) {
        System.out.println("fatal: " + message);
    }

    @Override
    public void fenceOldActive(byte[] oldActive) {
        // Neither side fences in the benchmark: that is the application's work, not the elector's.
    }
}
