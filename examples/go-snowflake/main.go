// Prints a Snowflake id each second.
package main

import (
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
		log.Fatalf("MACHINE_ID: %v; does the pool have more than 10 bits?", err)
	}
	for range time.Tick(time.Second) {
		fmt.Println("id", node.Generate())
	}
}
