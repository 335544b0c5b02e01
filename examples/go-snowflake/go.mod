module example

go 1.22

require github.com/bwmarrin/snowflake v0.3.0
