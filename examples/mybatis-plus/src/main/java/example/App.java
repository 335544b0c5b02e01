package example;

import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.scheduling.annotation.EnableScheduling;
import org.springframework.scheduling.annotation.Scheduled;

/** Inserts a row every INTERVAL_MS and prints its key. Only application.yaml knows of the operator. */
@SpringBootApplication
@EnableScheduling
public class App {
    private final Purchases purchases;

    App(Purchases purchases) {
        this.purchases = purchases;
    }

    public static void main(String[] args) {
        SpringApplication.run(App.class, args);
    }

    @Scheduled(fixedDelayString = "${INTERVAL_MS:1000}")
    void insert() {
        Purchase purchase = new Purchase();
        purchases.insert(purchase);
        System.out.println("id " + purchase.id);
    }
}
