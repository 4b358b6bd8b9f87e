import java.util.HexFormat;
import java.util.List;
import org.apache.spark.api.java.JavaSparkContext;

/** Prints its arguments in hexadecimal, and a sum that the executors work out. */
public class Sum {
  public static void main(String[] arguments) throws Exception {
    for (String argument : arguments) {
      System.out.println("argument " + HexFormat.of().formatHex(argument.getBytes("UTF-8")));
    }
    try (JavaSparkContext spark = new JavaSparkContext()) {
      int sum = spark.parallelize(List.of(1, 2, 3, 4), 4).map(n -> n * n).reduce(Integer::sum);
      int executors = spark.sc().getExecutorIds().size();
      System.out.println("sum " + sum + " from " + executors + " executors");
    }
  }
}
