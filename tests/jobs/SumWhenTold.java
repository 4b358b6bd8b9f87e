import java.io.File;
import java.util.stream.IntStream;
import org.apache.spark.api.java.JavaSparkContext;

/** Adds up 0 to 39. Each task waits until the file that the argument names exists. */
public class SumWhenTold {
  public static void main(String[] arguments) {
    File signal = new File(arguments[0]);
    try (JavaSparkContext spark = new JavaSparkContext()) {
      int sum =
          spark
              .parallelize(IntStream.range(0, 40).boxed().toList(), 40)
              .map(
                  number -> {
                    while (!signal.exists()) {
                      Thread.sleep(200);
                    }
                    return number;
                  })
              .reduce(Integer::sum);
      System.out.println("The sum is " + sum);
    }
  }
}
