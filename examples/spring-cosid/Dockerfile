FROM docker.io/library/maven:3-eclipse-temurin-17 AS build
WORKDIR /src
COPY . .
RUN mvn --batch-mode package

FROM docker.io/library/eclipse-temurin:17-jre
COPY --from=build /src/target/app.jar /app.jar
USER 65532
ENTRYPOINT ["java", "-jar", "/app.jar"]
