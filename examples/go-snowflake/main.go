// Prints a Snowflake id every INTERVAL_MS, or each second.
package main

import (
	"cmp"
	"fmt"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/bwmarrin/snowflake"
)

func main() {
	// No default: a guessed machine id makes duplicates.
	machineID, err := strconv.ParseInt(os.Getenv("MACHINE_ID"), 10, 64)
	if err != nil {
		log.Fatalf("MACHINE_ID: %v; does the pod have the label machineid.dev/namespace?", err)
	}
	node, err := snowflake.NewNode(machineID)
	if err != nil {
		log.Fatalf("MACHINE_ID: %v; use a pool of 10 bits", err)
	}
	interval, err := strconv.Atoi(cmp.Or(os.Getenv("INTERVAL_MS"), "1000"))
	if err != nil || interval < 1 {
		log.Fatal("INTERVAL_MS must be a whole number above 0")
	}
	for range time.Tick(time.Duration(interval) * time.Millisecond) {
		fmt.Println("id", node.Generate())
	}
}
