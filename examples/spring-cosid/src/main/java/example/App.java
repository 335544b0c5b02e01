package example;

import me.ahoo.cosid.provider.IdGeneratorProvider;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** Prints an id every INTERVAL_MS. Only application.yaml knows of the operator. */
@SpringBootApplication
@EnableScheduling
public class App {
    private final IdGeneratorProvider generators;

    App(IdGeneratorProvider generators) {
        this.generators = generators;
    }

    public static void main(String[] args) {
        SpringApplication.run(App.class, args);
    }

    @Scheduled(fixedDelayString = "${INTERVAL_MS:1000}")
    void generate() {
        System.out.println("id " + generators.getShare().generate());
    }
}
