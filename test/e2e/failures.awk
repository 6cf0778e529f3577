# Repeats, from the output of go test -v, what each failed test said before it printed the state of the
# cluster. Those few lines are otherwise lost among thousands.
/^=== (RUN|CONT|NAME) / { test = $3; next }
/^ *--- FAIL: / { failed[++failures] = $3; next }
/^(=== | *--- )/ { next }
/^ +cluster_test.go:[0-9]+: the state of the namespace / { ended[test] = 1 }
/^ / && !ended[test] { said[test, ++lines[test]] = $0 }

END {
	for (f = 1; f <= failures; f++) {
		test = failed[f]
		print "\nThe last words of " test ":"
		for (i = lines[test] > 20 ? lines[test] - 19 : 1; i <= lines[test]; i++) print said[test, i]
	}
}
