module example.com/shell-access

go 1.22
