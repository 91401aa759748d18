# Prints the seconds that rpart takes to grow a regression tree and cross-validate its whole
# pruning path. Arguments: a CSV file with a "target" column, minsplit, minbucket.
library(rpart)
arguments <- commandArgs(trailingOnly = TRUE)
table <- read.csv(arguments[1], na.strings = "", stringsAsFactors = TRUE)
# fasttree looks for neither competing nor surrogate splits, so rpart is spared them.
control <- rpart.control(
  minsplit = as.integer(arguments[2]), minbucket = as.integer(arguments[3]),
  cp = 0, xval = 5, maxcompete = 0, maxsurrogate = 0
)
cat(system.time(rpart(target ~ ., table, method = "anova", control = control))[["elapsed"]])
