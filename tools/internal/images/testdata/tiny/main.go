// Tiny stands in for a program that would take long to build.
package main

func main() {}
